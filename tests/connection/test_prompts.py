"""Plugins that prompt, on a real pseudo-terminal."""

import contextlib
import os
import pty
import subprocess
import sys
from pathlib import Path

from tests.support.credential_plugin import ScriptedPlugin
from tests.support.waiting import until

APP = Path(__file__).with_name("prompting_app.py")
# Opening the terminal by name makes it the new session's controlling terminal.
ON_TERMINAL = 'exec "$@" <>"$0" >&0 2>&0'


class Terminal:
    def __init__(self, descriptor, process):
        self.descriptor, self.process, self.unread = descriptor, process, b""

    def read(self):
        with contextlib.suppress(BlockingIOError):
            self.unread += os.read(self.descriptor, 1 << 16)
        return self.unread

    def expect(self, text):
        until(lambda: text.encode() in self.read())
        self.unread = self.unread.partition(text.encode())[2]

    def press(self, keys):
        os.write(self.descriptor, keys.encode())

    def exit_status(self):
        until(lambda: self.read() is not None and self.process.poll() is not None)
        return self.process.returncode


@contextlib.contextmanager
def run_on_terminal(mode, kubeconfig):
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    command = ["/bin/sh", "-c", ON_TERMINAL, os.ttyname(theirs), sys.executable, APP, mode]
    environment = {**os.environ, "KUBECONFIG": str(kubeconfig), "COLUMNS": "160", "LINES": "5"}
    with subprocess.Popen(command, env=environment, start_new_session=True) as process:
        try:
            yield Terminal(ours, process)
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)


def test_a_headless_command_lets_the_plugin_prompt(plane, configure, tmp_path):
    plugin = ScriptedPlugin(tmp_path, {"say": "MFA code:", "ask": "123456", "status": {"token": plane.token}})
    with run_on_terminal("headless", configure(plugin.user())) as terminal:
        terminal.expect("MFA code:")
        terminal.press("123456\n")
        terminal.expect("LIVE")
        assert terminal.exit_status() == 0
    assert [run["info"]["spec"]["interactive"] for run in plugin.runs()] == [True]


def test_a_prompt_neither_freezes_the_screen_nor_takes_its_keys(proxy, configure, tmp_path):
    prompt = {"say": "MFA code:", "ask": "123456", "status": {"token": "second"}}
    plugin = ScriptedPlugin(tmp_path, {"status": {"token": "first"}}, prompt, prompt, {"hang": True})
    with run_on_terminal("screen", configure(plugin.user(), proxy.cluster)) as terminal:
        terminal.expect("LIVE")
        proxy.require_token("second")
        terminal.press("g")
        terminal.expect("STALE credential plugin login exited with status 1: MFA code:")

        terminal.press("l")
        until(lambda: terminal.read() is not None and len(plugin.runs()) == 3)
        terminal.press("123456\n")
        terminal.expect("LIVE")

        proxy.require_token("third")
        terminal.press("g")
        until(lambda: terminal.read() is not None and len(plugin.runs()) == 4)
        terminal.press("q")
        assert terminal.exit_status() == 0
    assert [run["info"]["spec"]["interactive"] for run in plugin.runs()] == [False, False, True, False]
