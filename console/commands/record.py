"""`poolwatch record`."""

import signal
from contextlib import AsyncExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from poolwatch.backends.rpc.addresses import Address, parse_address
from poolwatch.console.flags.options import FILE, NO_RECORDER, Options, with_options
from poolwatch.console.output import SIMULATED, tell
from poolwatch.core.errors import PoolwatchError
from poolwatch.core.words import counted

if TYPE_CHECKING:
    from poolwatch.backends.sources.feed import Feed
    from poolwatch.backends.storage.history.recorder import Recorder


def _address(_context: click.Context, _option: click.Parameter, text: str | None) -> Address | None:
    if text is None:
        return None
    port = text.removeprefix(":")
    try:
        return parse_address(f"127.0.0.1:{port}" if port.isdecimal() else text)
    except PoolwatchError:
        raise click.BadParameter(f"{text!r} is not a port or HOST:PORT, such as 9478 or 0.0.0.0:9478") from None


@click.command()
@click.option(
    "--metrics", metavar="[HOST:]PORT", callback=_address, help="Serve Prometheus gauges. A port alone means loopback."
)
@click.option(
    "--serve",
    metavar="[HOST:]PORT",
    callback=_address,
    help="Offer the history, read-only. Beyond loopback it needs TLS, with a token or client certificates.",
)
@click.option("--client-ca", type=FILE, help="With --serve: accept only callers with a certificate from this CA.")
@with_options
def record(options: Options, metrics: Address | None, serve: Address | None, client_ca: Path | None) -> None:
    """Record the history with no screen, until stopped."""
    import asyncio

    if options.files:
        raise click.UsageError("A saved file never enters a history: read it with `poolwatch history --from FILE`")
    if (options.demo or options.containarium) and (options.db or not metrics):
        source = "--demo" if options.demo else "--containarium"
        raise click.UsageError(f"Data from {source} never enters a history. With --metrics and no --db, it is served")
    if options.recorder_address:
        raise click.UsageError("--recorder reads another's history. To offer this one's, give --serve")
    if serve and not (options.is_cluster or options.local):
        raise click.UsageError("--serve offers a history, and only a cluster's or this host's is recorded")
    if not serve and (client_ca or options.tls_cert or options.tls_key):
        raise click.UsageError("the TLS flags go with --serve")
    if options.tls_ca:
        raise click.UsageError("--tls-ca is for those who read. To check their certificates, give --client-ca")
    asyncio.run(_record(replace(options, recorder=NO_RECORDER), metrics, serve, client_ca))


async def _record(options: Options, metrics: Address | None, serve: Address | None, client_ca: Path | None) -> None:
    import asyncio

    stop = asyncio.Event()
    # Under nohup, a hang-up stays ignored.
    hang_up = () if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else (signal.SIGHUP,)
    for number in (signal.SIGTERM, signal.SIGINT, *hang_up):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)

    from poolwatch.backends.sources.feed import Feed
    from poolwatch.console.opening import history_path, open_source

    source = open_source(options)
    async with AsyncExitStack() as stack:
        recorder = stack.enter_context(closing(_recorder(options))) if source.recordable else None
        feed = Feed(source, options.settings.rules, recorder)
        if serve:
            from poolwatch.backends.rpc.history_process import Offer, offering

            files = (options.tls_cert, options.tls_key, client_ca, options.token_file)
            offer = Offer(str(history_path(options)), str(serve), *(str(file) if file else None for file in files))
            _say(f"Serving the history at {await stack.enter_async_context(offering(offer, _say))}")
        if metrics:
            from poolwatch.console.exports.metrics_server import serving
            from poolwatch.console.offenders import Offenders

            bound = stack.enter_context(serving(metrics, feed, Offenders(options).outages))
            _say(f"Serving metrics at http://{bound}/metrics")
        async with feed.running():
            tasks = [asyncio.create_task(_follow(feed)), asyncio.create_task(stop.wait())]
            done, waiting = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in waiting:
                task.cancel()
            for task in done:
                task.result()
    if recorder and recorder.problem:
        raise PoolwatchError(f"The last changes were not recorded. {recorder.problem}")
    _say("Stopped")


def _recorder(options: Options) -> "Recorder":
    """With no screen to keep working, a file that cannot be written is a reason not to start."""
    from poolwatch.backends.storage.history.database import HistoryLocked
    from poolwatch.backends.storage.history.writer import Writer
    from poolwatch.console.opening import history_path, open_recorder

    with (
        suppress(HistoryLocked),
        closing(Writer(history_path(options), options.settings.history.retention_days)) as writer,
    ):
        writer.check()
    return open_recorder(options)


async def _follow(feed: "Feed") -> None:
    fleet = await feed.loaded()
    size = (
        f"{counted(sum(p.total for p in fleet.pools if p.unit == 'gpu'), 'gpu')}, {counted(len(fleet.nodes), 'node')}"
    )
    if feed.recorder:
        _say(f"Recording {fleet.origin.name} ({size}) in {feed.recorder.path}")
    else:
        _say(f"warning: {SIMULATED}, and is not recorded" if fleet.origin.simulated else "Nothing is recorded")
    told: set[str] = set()
    stale = failing = False
    while True:
        for warning in fleet.warnings:
            if warning not in told:
                _say(f"warning: {warning}")
        told = set(fleet.warnings)
        if stale != bool(fleet.origin.stale):
            stale = not stale
            _say(f"warning: Contact is lost, which leaves a gap: {fleet.origin.stale}" if stale else "Contact is back")
        if feed.recorder and failing != bool(feed.recorder.problem):
            failing = not failing
            if not failing:
                _say("The history is being written again")
        fleet = await feed.next()


def _say(message: str) -> None:
    with suppress(OSError):  # The terminal may be gone, and the history must still be written.
        tell(message)
