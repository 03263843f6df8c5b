"""The one kind of error that reaches a person."""


class PoolwatchError(Exception):
    """A failure whose message is one line that names the cause. It is shown without a traceback."""
