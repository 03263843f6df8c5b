import subprocess
import sys

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

from poolwatch.backends.decoding import pod_pb2
from poolwatch.backends.rpc import agent_pb2, history_pb2, pod_resources_pb2
from tests.support.paths import ROOT


@pytest.mark.parametrize("stub", [agent_pb2, history_pb2, pod_pb2, pod_resources_pb2])
def test_the_committed_stubs_match_their_source(stub, tmp_path):
    root, compiled = ROOT / "src", tmp_path / "descriptors"
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{root}", f"-o{compiled}", stub.DESCRIPTOR.name]
    subprocess.run(protoc, check=True)
    (fresh,) = FileDescriptorSet.FromString(compiled.read_bytes()).file
    committed = FileDescriptorProto.FromString(stub.DESCRIPTOR.serialized_pb)
    for file in (fresh, committed):
        for field in (*file.extension, *(field for message in file.message_type for field in message.field)):
            field.ClearField("json_name")
    assert fresh == committed
