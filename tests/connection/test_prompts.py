"""Plugins that prompt, on a real pseudo-terminal."""

import sys
from pathlib import Path

from tests.support.credential_plugin import ScriptedPlugin
from tests.support.terminal import on_terminal
from tests.support.waiting import until

APP = Path(__file__).with_name("prompting_app.py")


def run_on_terminal(mode, kubeconfig):
    return on_terminal(sys.executable, APP, mode, env={"KUBECONFIG": str(kubeconfig)}, size=(160, 5))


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
