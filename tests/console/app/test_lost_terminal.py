"""The console ends when its terminal goes, also where no signal says so."""

import os
import pty
import subprocess

from tests.support.installed import POOLWATCH


def test_it_ends_with_no_hang_up_signal():
    ours, theirs = pty.openpty()
    # In a session of its own it has no controlling terminal, and so gets no SIGHUP.
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen(
        [POOLWATCH, "--demo"], **streams, env=os.environ | {"TERM": "xterm"}, start_new_session=True
    ) as app:
        try:
            os.close(theirs)
            shown = b""
            while b"Overview" not in shown:
                shown += os.read(ours, 65536)
            os.close(ours)
            assert app.wait(timeout=60) == 0
        finally:
            app.kill()
