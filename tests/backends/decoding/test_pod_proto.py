"""pod.proto is the one place that lists a pod's fields."""

import msgspec
import pytest

from poolwatch.backends.decoding import common, pod_pb2
from tests.support.paths import ROOT
from tools import pod_wire

SHARED = {
    message: getattr(common, name.removeprefix("common."))
    for message in pod_pb2.DESCRIPTOR.message_types_by_name.values()
    if (name := message.GetOptions().Extensions[pod_pb2.json_type]).startswith("common.") and message.name != "Amount"
}


def test_the_json_structs_are_those_that_the_proto_gives():
    assert (ROOT / "backends/decoding/pod_wire.py").read_text() == pod_wire.source(), "run `make stubs`"


@pytest.mark.parametrize("message", SHARED, ids=lambda message: message.name)
def test_a_struct_shared_with_other_kinds_has_the_same_fields(message):
    in_json = {field.encode_name for field in msgspec.structs.fields(SHARED[message])}
    assert {field.json_name for field in message.fields} == in_json
