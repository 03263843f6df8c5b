"""Checks whether a recorder's history can be read."""

from collections.abc import Iterator

from poolwatch.console.doctor.diagnosis import Diagnosis
from poolwatch.console.flags.options import Options
from poolwatch.console.opening import open_source
from poolwatch.console.shared_history import shared_history
from poolwatch.core.errors import PoolwatchError
from poolwatch.core.words import timestamp

_TOPIC = "recorder"


def check_recorder(options: Options) -> Iterator[Diagnosis]:
    if not options.asks_a_recorder:
        return
    try:
        with shared_history(options, open_source) as shared:
            if shared is None:
                yield Diagnosis("note", _TOPIC, "none is seen: deploy/recorder.yaml keeps one history for everyone")
            elif extent := shared.history.extent(shared.cluster.id if shared.cluster else None):
                covers = f"from {timestamp(extent[0])} to {timestamp(extent[1])}"
                yield Diagnosis("ok", _TOPIC, f"{shared.history.name} has a history {covers}")
            else:
                yield Diagnosis("note", _TOPIC, f"{shared.history.name} has recorded nothing yet")
    except PoolwatchError as error:
        yield Diagnosis("warn", _TOPIC, f"only the local history can be read: {error}")
