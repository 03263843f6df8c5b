"""The app's hold on the terminal, and its end.

Only this reaches into Textual's private parts, and tests/test_library_internals.py fails when they change.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from textual.app import App
from textual.widget import MountError


class DiscreetApp(App[None], inherit_bindings=False):
    """Ends without Textual's own report, which prints every local variable. One of those may be a credential."""

    terminal_is_lent = False

    @contextmanager
    def lend_terminal(self) -> Iterator[None]:
        self.terminal_is_lent = True
        try:
            # Painting while suspended would fill the driver's queue and block the event loop.
            with self.batch_update(), self.suspend():
                yield
        finally:
            self.terminal_is_lent = False

    def write_to_terminal(self, sequence: str) -> None:
        """Through the driver, so that it cannot land in the middle of a frame."""
        if self.terminal_is_lent:
            with suppress(OSError):
                os.write(2, sequence.encode())
        elif self._driver:
            self._driver.write(sequence)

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
