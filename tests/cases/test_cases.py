"""Each saved cluster here, through the command line, against the answer beside it.

An answer is a subset of the snapshot, except that a list has exactly the stated members, in any order.
`$not`, `$has` and `$in` stand for any value that differs, contains a text, or is one of several.
"""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from poolwatch.console.cli import poolwatch

HERE = Path(__file__).parent


OPERATORS = {
    "$not": lambda operand, got: not matches(operand, got),
    "$has": lambda operand, got: operand in json.dumps(got),
    "$in": lambda operand, got: any(matches(each, got) for each in operand),
}


def matches(want, got):
    if isinstance(want, dict) and want and want.keys() <= OPERATORS.keys():
        return all(OPERATORS[name](operand, got) for name, operand in want.items())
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
    for question in ({"run": ["snapshot"], "expect": case["expect"]}, *case.get("also", ())):
        result = CliRunner().invoke(
            poolwatch, [*question["run"], f"--from={source}", f"--at={case['at']}", "--format=json"]
        )
        assert result.exit_code == question.get("exit", 0), result.output
        assert matches(question["expect"], json.loads(result.stdout)), case["why"]
