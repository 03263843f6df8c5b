"""The stored bodies: what format 1 kept as sentences, and that no released field goes."""

import json

import msgspec
import pytest

from poolwatch.backends.storage import snapshot
from poolwatch.backends.storage.formats import bodies, outcomes
from poolwatch.core.model.outcomes import (
    Pin,
    PinKind,
)
from poolwatch.core.wording.outcomes import (
    fault_text,
    holdup_text,
    pin_text,
)
from tests.support.paths import ROOT


def leaves(value, path=""):
    if isinstance(value, dict | list):
        pairs = value.items() if isinstance(value, dict) else enumerate(value)
        return {leaf for key, inner in pairs for leaf in leaves(inner, f"{path}/{key}")}
    return {(path, value)}


def test_every_value_of_the_released_snapshot_has_a_field():
    detail = json.loads((ROOT / "tests/fixtures/snapshot-v1.json").read_text())["detail"]
    again = json.loads(msgspec.json.encode(msgspec.convert(detail, snapshot.Saved)))
    assert {(path, value) for path, value in leaves(detail) - leaves(again) if value not in (None, False)} == set()


@pytest.mark.parametrize("kind", PinKind)
def test_a_pin_is_read_back_from_its_sentence(kind):
    pin = Pin(kind, "a: b" if pin_text(Pin(kind, "x")) != pin_text(Pin(kind)) else "")
    assert outcomes.load_pin(outcomes.store_pin(pin)) == pin


@pytest.mark.parametrize(
    "text",
    [
        "not ready",
        "out of service",
        "impaired: DiskPressure",
        "leaving: being deleted",
        "starting: karpenter.sh/unregistered",
        "suspect: its last 4 GPU pods failed with UnexpectedAdmissionError",
    ],
)
def test_a_fault_of_format_1_reads_as_it_did(text):
    assert [*map(fault_text, outcomes.load_faults(bodies.Host("n1", faults=(text,))))] == [text]


@pytest.mark.parametrize(
    ("text", "failing"),
    [
        ("pull-weights: still running", False),
        ("main: cannot pull its image (ErrImagePull)", True),
        ("main: crash loop (Error, exit 1, 3 restarts)", True),
        ("unhealthy GPU GPU-1", True),
        ("terminating", False),
    ],
)
def test_a_trouble_of_format_1_reads_as_it_did(text, failing):
    trouble = outcomes.load_trouble(bodies.Status(trouble=text), "p")
    assert (holdup_text(trouble), trouble.reason.failing) == (text, failing)
