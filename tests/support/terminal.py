"""Runs a program on a real pseudo-terminal."""

import contextlib
import os
import pty
import subprocess
import termios

from tests.support.waiting import until

# Opening the terminal by name makes it the new session's controlling terminal.
_ON_TERMINAL = 'exec "$@" <>"$0" >&0 2>&0'


class Terminal:
    def __init__(self, ours, theirs, process):
        self.descriptor, self.process = ours, process
        self.written = self.unread = b""
        self._theirs = theirs

    def read(self):
        with contextlib.suppress(OSError):
            chunk = os.read(self.descriptor, 1 << 16)
            self.written, self.unread = self.written + chunk, self.unread + chunk
        return self.unread

    def expect(self, text):
        until(lambda: text.encode() in self.read())
        self.unread = self.unread.partition(text.encode())[2]

    def press(self, keys):
        os.write(self.descriptor, keys.encode())

    def hang_up(self):
        """As when an SSH connection drops."""
        nowhere = os.open(os.devnull, os.O_RDONLY)
        os.dup2(nowhere, self.descriptor)
        os.close(nowhere)

    def exit_status(self):
        until(lambda: self.read() is not None and self.process.poll() is not None)
        until(lambda: len(self.unread) == len(self.read()))
        return self.process.returncode

    def is_restored(self):
        echoing = termios.tcgetattr(self._theirs)[3] & termios.ECHO
        left_alternate_screen = self.written.rfind(b"\x1b[?1049l") >= self.written.rfind(b"\x1b[?1049h")
        cursor_shown = self.written.rfind(b"\x1b[?25h") >= self.written.rfind(b"\x1b[?25l")
        return bool(echoing) and left_alternate_screen and cursor_shown


@contextlib.contextmanager
def on_terminal(*command, env=None, size=(80, 24)):
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    termios.tcsetwinsize(theirs, size[::-1])
    variables = {**os.environ, "TERM": "xterm-256color", "COLUMNS": str(size[0]), "LINES": str(size[1]), **(env or {})}
    shell = ["/bin/sh", "-c", _ON_TERMINAL, os.ttyname(theirs), *map(str, command)]
    with subprocess.Popen(shell, env=variables, start_new_session=True) as process:
        try:
            yield Terminal(ours, theirs, process)
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)
