"""All that reaches into Textual's private parts. tests/test_library_internals.py fails when they change."""

from textual.app import App
from textual.widget import MountError


class DiscreetApp(App[None], inherit_bindings=False):
    """Ends without Textual's own report, which prints every local variable. One of those may be a credential."""

    @property
    def exiting(self) -> bool:
        return self._exit

    def crashed(self, error: BaseException) -> None:
        raise NotImplementedError

    def _handle_exception(self, error: Exception) -> None:
        cause = getattr(error, "error", error)  # A worker's failure comes wrapped.
        if self._exit and isinstance(cause, MountError):
            return  # A page was on its way when the console was told to quit.
        self.crashed(cause)
        self._exception = self._exception or error
        self._exception_event.set()
        self.panic()
