"""Colours in logs."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from poolwatch.widgets.ansi import coloured_lines


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("\x1b[1;31mno\x1b[22m room\x1b[m.", [[("no", "bad bold"), (" room", "bad"), (".", "")]]),
        ("\x1b[092mone\ntwo\x1b[39m three", [[("one", "good")], [("two", "good"), (" three", "")]]),
        ("\x1b[38;5;3ma\x1b[48;2;1;31;0mb\x1b[38;2;31;1;1mc", [[("a", "warn"), ("b", "warn"), ("c", "")]]),
        ("\x1b[2J\x1b]0;title\x07\x1b]8;;link\x1b\\[bold]\x1b(B\x1b[3", [[("[bold]", "")]]),
    ],
)
def test_colours_become_tones_and_other_sequences_go(text, lines):
    assert [*coloured_lines(text)] == lines


@given(st.text("\x1b[];0138m\x07\\a\n"))
def test_no_escape_survives(text):
    assert not any("\x1b" in words for line in coloured_lines(text) for words, _ in line)
