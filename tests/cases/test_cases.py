"""Each saved cluster here, through the command line, against the answer beside it.

An answer is a subset of the snapshot, except that a list has exactly the stated members, in any order.
"""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from poolwatch.console.cli import poolwatch

HERE = Path(__file__).parent


def matches(want, got):
    if isinstance(want, dict) and isinstance(got, dict):
        return all(key in got and matches(value, got[key]) for key, value in want.items())
    if isinstance(want, list) and isinstance(got, list):
        left = list(got)
        for member in want:
            found = next((index for index, other in enumerate(left) if matches(member, other)), None)
            if found is None:
                return False
            del left[found]
        return not left
    if {type(want), type(got)} <= {int, float}:
        return want == pytest.approx(got, abs=1e-6)
    return type(want) is type(got) and want == got


@pytest.mark.parametrize("name", sorted(path.name.removesuffix(".expect.json") for path in HERE.glob("*.expect.json")))
def test_the_snapshot_gives_the_expected_answer(name):
    case = json.loads((HERE / f"{name}.expect.json").read_text())
    source = HERE / case.get("file", f"{name}.json")
    result = CliRunner().invoke(poolwatch, ["snapshot", f"--from={source}", f"--at={case['at']}", "--format=json"])
    assert result.exit_code == 0, result.output
    snapshot = json.loads(result.stdout)
    for key, expected in case["expect"].items():
        assert matches(expected, snapshot[key]), case["why"]
