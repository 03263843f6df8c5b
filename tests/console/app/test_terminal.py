"""The installed command on a real pseudo-terminal: how it starts, and every way in which it ends."""

import base64
import re
import signal
import sqlite3
from contextlib import closing

import pytest

from tests.console.app.driving import INCIDENT
from tests.support.control_plane import write_kubeconfig
from tests.support.daemons import free_ports
from tests.support.installed import POOLWATCH, poolwatch
from tests.support.objects import node, pod
from tests.support.terminal import on_terminal


def test_piped_data_opens_with_the_keyboard_still_working():
    with on_terminal("sh", "-c", 'cat "$1" | "$0" --from - 2>/dev/null', POOLWATCH, INCIDENT) as terminal:
        terminal.expect("in 2 moves")
        terminal.press("3/dra-infer\ry")
        terminal.expect("\x1b]52;c;")
        terminal.press("2\rq3\r")
        assert terminal.exit_status() == 0
        assert terminal.is_restored()
    assert base64.b64decode(terminal.unread.partition(b"\x07")[0]).startswith(b"research/dra-infer dra-03 GPU-")


def test_the_c_locale_and_no_color_give_plain_ascii():
    with on_terminal(POOLWATCH, "--from", INCIDENT, env={"LC_ALL": "C", "NO_COLOR": "1"}) as terminal:
        terminal.expect("in 2 moves")
        terminal.press("2")
        terminal.expect("holder not ready")
        terminal.press("\x03")
        assert terminal.exit_status() == 0
    assert terminal.written.isascii()
    codes = {code for style in re.findall(rb"\x1b\[([\d;]*)m", terminal.written) for code in style.split(b";")}
    assert codes <= {b"0", b"1", b"7", b"39", b"49"}


def test_without_a_terminal_the_overview_is_printed_once_with_no_escape_codes():
    done = poolwatch("--from", INCIDENT)
    assert done.returncode == 0
    assert "in 2 moves" in done.stdout and "\x1b" not in done.stdout


def test_an_unreachable_server_ends_the_console_with_one_line(tmp_path):
    server = f"https://127.0.0.1:{free_ports(1)[0]}"
    with on_terminal(
        POOLWATCH, "--kubeconfig", write_kubeconfig(tmp_path / "c", {"server": server}, {"token": "t"})
    ) as terminal:
        assert terminal.exit_status() == 1
        assert terminal.is_restored()
    (line,) = re.sub(rb"\x1b\[[\d;?<>]*\w", b"", terminal.written.rpartition(b"\x1b[?1049l")[2]).strip().splitlines()
    assert line.startswith(b"poolwatch: ") and server.encode() in line


@pytest.mark.parametrize("ending", ["terminate", "hang up"])
def test_a_signal_or_a_dropped_connection_flushes_the_history(control_plane, tmp_path, ending):
    control_plane.create(node("a"))
    with on_terminal(POOLWATCH, "--kubeconfig", control_plane.kubeconfig, "--db", tmp_path / "h.db") as terminal:
        terminal.expect("8 free")
        terminal.press("3")
        control_plane.create(pod("last-minute", on="a"))
        terminal.expect("last-minute")
        terminal.hang_up() if ending == "hang up" else terminal.process.send_signal(signal.SIGTERM)
        assert terminal.exit_status() == 0
        assert ending == "hang up" or terminal.is_restored()
    with closing(sqlite3.connect(tmp_path / "h.db")) as db:
        assert db.execute("SELECT pod FROM placements").fetchall() == [("last-minute",)]
        assert db.execute("SELECT min(ended) FROM watches").fetchone() == (1,)
