"""`poolwatch explain`."""

import click

from poolwatch.console.flags.options import NAME, Options, format_flag, with_options
from poolwatch.console.flags.times import TIME
from poolwatch.console.flags.typed_requests import typed_request
from poolwatch.console.output import print_answer, print_json, tell_warnings
from poolwatch.core.errors import PoolwatchError


def pod_name(options: Options, pod: str) -> tuple[str | None, str]:
    """From NAME, NS/NAME or kubectl's pod/NAME with -n."""
    namespace, _, name = pod.rpartition("/")
    return options.namespace if namespace in ("", "pod", "pods") else namespace, name


def _quantity(_context: click.Context, option: click.Parameter, text: str | None) -> int | None:
    try:
        return None if text is None else typed_request(option.name or "", text)
    except PoolwatchError as error:
        raise click.BadParameter(str(error)) from None


@click.command()
@click.argument("pod", type=NAME, metavar="[NS/POD]", required=False)
@click.option("--gpus", type=click.IntRange(1, 1_000_000), metavar="N", help="Ask about a job that is not submitted.")
@click.option("--cpu", metavar="QUANTITY", callback=_quantity, help="The job's CPU request, such as 16 or 500m.")
@click.option("--memory", metavar="QUANTITY", callback=_quantity, help="The job's memory request, such as 64Gi.")
@click.option("--pool", type=NAME, help="Try the job in this pool alone.")
@click.option("--at", type=TIME, help="Ask about a past moment.")
@format_flag
@with_options
def explain(
    options: Options,
    pod: str | None,
    gpus: int | None,
    cpu: int | None,
    memory: int | None,
    pool: str | None,
    at: float | None,
    form: str,
) -> None:
    """Say why a pod waits, or whether a job would fit."""
    from poolwatch.console.exports.document import explanation_json, fit_json, marks
    from poolwatch.console.opening import read_fleet
    from poolwatch.console.wording.answers import whether_it_fits, why_it_waits
    from poolwatch.core.diagnosis import explain as answers
    from poolwatch.core.diagnosis.analysis import Analyst
    from poolwatch.core.diagnosis.trial import would_fit

    if (pod is None) == (gpus is None):
        raise click.UsageError("give either a pod, as NS/POD, or --gpus N")
    if pod is not None and (cpu, memory, pool) != (None, None, None):
        raise click.UsageError("--cpu, --memory and --pool go with --gpus, not with a pod")
    fleet = read_fleet(options, at)
    tell_warnings(fleet, mark_simulated=form == "json")
    if pod is not None:
        found = answers.explain(fleet, Analyst(), answers.find_waiting(fleet, *pod_name(options, pod)))
        document, lines = explanation_json(found), why_it_waits(found, fleet.at)
    else:
        requests = {name: count for name, count in (("cpu", cpu), ("memory", memory)) if count}
        fit = would_fit(fleet, Analyst(), gpus or 0, requests, pool, options.namespace)
        document, lines = fit_json(fit), whether_it_fits(fit)
    if form == "json":
        print_json(document | marks(fleet))
    else:
        print_answer(fleet, lines, options.ascii)
