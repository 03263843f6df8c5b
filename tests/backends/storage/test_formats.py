"""The stored bodies: what format 1 kept as sentences, and that no released field goes."""

import json
import random

import msgspec
import pytest

from poolwatch.backends.storage import snapshot
from poolwatch.backends.storage.formats import bodies, outcomes, scheduling_bodies
from poolwatch.backends.storage.formats.scheduling import RECORDS
from poolwatch.core.diagnosis.analysis import analyse
from poolwatch.core.inventory.parts import assemble
from poolwatch.core.model.constraints import Need
from poolwatch.core.model.dra import DevicePool
from poolwatch.core.model.outcomes import (
    Pin,
    PinKind,
)
from poolwatch.core.model.snapshot import TABLES
from poolwatch.core.wording.outcomes import (
    fault_text,
    holdup_text,
    pin_text,
)
from tests.core.scheduling.rulebook import any_fleet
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


def field_names(info):
    """Of a type, all the way down."""
    inner = [*getattr(info, "types", ()), *getattr(info, "item_types", ()), getattr(info, "item_type", None)]
    own = {field.name: field_names(field.type) for field in getattr(info, "fields", ())}
    return own | {name: below for each in filter(None, inner) for name, below in field_names(each).items()}


MIRRORS = [(Need, scheduling_bodies.Need), (DevicePool, scheduling_bodies.DevicePool)]
MIRRORS += [(RECORDS[field.name], field.type) for field in msgspec.structs.fields(scheduling_bodies.Tables)]


@pytest.mark.parametrize(("kind", "body"), MIRRORS, ids=lambda each: each.__name__)
def test_a_mirrored_class_has_the_fields_of_its_body(kind, body):
    assert field_names(msgspec.inspect.type_info(kind)) == field_names(msgspec.inspect.type_info(body))


def test_a_snapshot_keeps_every_table_that_the_scheduler_reads():
    assert set(RECORDS) == set(TABLES.values())


@pytest.mark.parametrize("seed", range(6))
def test_a_saved_snapshot_gives_the_verdicts_that_the_cluster_gave(seed):
    fleet = any_fleet(random.Random(seed), waiting=25)
    parts, at, _ = snapshot.restore("saved", msgspec.json.encode(snapshot.detail(fleet)))
    again = assemble(parts, at, fleet.origin, fleet.rules)
    assert again.snapshot == fleet.snapshot
    assert analyse(again) == analyse(fleet)
