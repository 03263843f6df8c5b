"""The public Python interface, which later releases must keep."""

import inspect
import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from poolwatch import api
from tests.support.installed import in_process

INCIDENT = Path(__file__).with_name("cases") / "incident.json"
RELEASED = {"files", "demo", "kubeconfig", "context", "namespace", "at", "db", "settings"}


def test_every_released_name_and_argument_is_still_there():
    assert {"PoolwatchError", "snapshot"} <= set(api.__all__)
    assert RELEASED.issubset(inspect.signature(api.snapshot).parameters)


@pytest.mark.parametrize("files", [INCIDENT, str(INCIDENT), [INCIDENT]])
def test_a_snapshot_is_what_the_command_prints(files):
    flags = ("--from", str(INCIDENT), "-n", "research", "--at", "2027-01-01T00:00:00Z", "--format=json")
    found = api.snapshot(files=files, namespace="research", at=datetime(2027, 1, 1, tzinfo=UTC))
    assert found == json.loads(in_process("snapshot", *flags).stdout)
    assert (found["at"], found["pools"][0]["free"]) == ("2027-01-01T00:00:00Z", 37)


def test_settings_apply(tmp_path):
    (tmp_path / "settings.toml").write_text('[rules]\nroutine_taints = ["gpu-health"]')
    assert api.snapshot(files=INCIDENT, settings=tmp_path / "settings.toml")["pools"][0]["free"] == 45


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"files": []}, "is empty"),
        ({"files": INCIDENT, "demo": True}, "one source"),
        ({"files": "absent.json"}, "absent.json"),
        ({}, "--demo"),
    ],
)
def test_bad_input_raises_the_one_error(arguments, complaint):
    with pytest.raises(api.PoolwatchError, match=complaint):
        api.snapshot(**arguments)
