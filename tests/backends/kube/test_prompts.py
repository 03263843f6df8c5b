"""Plugins that prompt, on a real pseudo-terminal."""

from tests.support.credential_plugin import ScriptedPlugin
from tests.support.installed import POOLWATCH
from tests.support.terminal import on_terminal
from tests.support.waiting import until


def test_a_headless_command_lets_the_plugin_prompt(plane, configure, tmp_path):
    plugin = ScriptedPlugin(tmp_path, {"say": "MFA code:", "ask": "123456", "status": {"token": plane.token}})
    with on_terminal(POOLWATCH, "snapshot", "--kubeconfig", configure(plugin.user())) as terminal:
        terminal.expect("MFA code:")
        terminal.press("123456\n")
        terminal.expect("LIVE")
        assert terminal.exit_status() == 0
    assert [run["info"]["spec"]["interactive"] for run in plugin.runs()] == [True]


def test_a_prompt_neither_freezes_the_console_nor_takes_its_keys(proxy, configure, tmp_path):
    prompt = {"say": "MFA code:", "ask": "123456", "status": {"token": "second-secret"}}
    plugin = ScriptedPlugin(tmp_path, {"status": {"token": "first-secret"}}, prompt)
    kubeconfig = configure(plugin.user(), proxy.cluster)
    with on_terminal(POOLWATCH, "--kubeconfig", kubeconfig, "-vv", size=(160, 24)) as terminal:
        terminal.expect("LIVE")
        until(lambda: terminal.read() is not None and proxy.open_watches("/pods"))
        proxy.require_token("second-secret")
        proxy.cut()
        terminal.expect("Press i to sign in")
        terminal.press("i")
        terminal.expect("\x1b[?1049l")
        terminal.expect("MFA code:")
        terminal.press("123456\n")
        terminal.expect("LIVE")
        terminal.press("q")
        assert terminal.exit_status() == 0
    assert [run["info"]["spec"]["interactive"] for run in plugin.runs()].count(True) == 1
    assert b"DEBUG poolwatch" in terminal.unread and b"-secret" not in terminal.written


def test_quit_works_while_a_plugin_hangs(proxy, configure, tmp_path):
    plugin = ScriptedPlugin(tmp_path, {"status": {"token": "first"}}, {"hang": True})
    with on_terminal(POOLWATCH, "--kubeconfig", configure(plugin.user(), proxy.cluster)) as terminal:
        terminal.expect("LIVE")
        until(lambda: terminal.read() is not None and proxy.open_watches("/pods"))
        proxy.require_token("second")
        proxy.cut()
        until(lambda: terminal.read() is not None and len(plugin.runs()) == 2)
        terminal.press("q")
        assert terminal.exit_status() == 0
        assert terminal.is_restored()
