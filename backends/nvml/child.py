"""The child process. It answers one line per request, so its parent knows which card a failure belongs to."""

import math
import os
import resource
import signal
import sys

import msgspec
import pynvml

from poolwatch.backends.nvml.cards import Cards

_ORPHAN_GRACE = 5


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # The driver may print, so the replies get a descriptor of their own.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)

    def reply(**fields: object) -> None:
        replies.write(msgspec.json.encode(fields) + b"\n")
        replies.flush()

    cards = Cards()
    reply(value=None)
    for line in sys.stdin:
        request, index, deadline = line.split()
        # Ends a hung call even if the parent is no longer there to do it.
        signal.alarm(math.ceil(float(deadline)) + _ORPHAN_GRACE)
        try:
            if request == "count":
                reply(value=cards.count())
            elif request == "facts":
                reply(value=cards.facts(int(index)))
            else:
                reply(value=cards.reading(int(index)))
        except pynvml.NVMLError as error:
            reply(error=str(error))
        signal.alarm(0)


if __name__ == "__main__":
    main()
