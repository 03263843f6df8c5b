"""What goes into a NodeReport, and when one is written."""

import json

import pytest
from msgspec.structs import replace

from poolwatch.agent.pod_resources import list_bindings
from poolwatch.agent.schedule import ACTIVITY_PAUSE, HEARTBEAT, Schedule
from poolwatch.backends.decoding.node_reports import decode_report, encode_report
from poolwatch.core.errors import PoolwatchError
from poolwatch.core.model.profiles import GpuFacts, Profile
from poolwatch.core.model.telemetry import Binding, CardHealth, NodeReport, Reading, track
from tests.agent.agent_process import AgentProcess
from tests.support.pod_resources import StandInPodResources

BINDING = Binding(namespace="ml", pod="train", resource="nvidia.com/gpu", devices=("GPU-a",), seen_at=1)
REPORT = NodeReport(
    node="gpu-1",
    profile=Profile(backend="gpu-1", gpus=(GpuFacts(index=0, throttling=()), GpuFacts(index=1))),
    bindings=(BINDING,),
    cards=(CardHealth(uuid="GPU-a", idle_since=1),),
)


def test_a_report_survives_encoding():
    assert decode_report(json.dumps(encode_report(REPORT)).encode()) == REPORT


@pytest.mark.parametrize(
    "raw",
    [
        b"<html>",
        b"{}",
        b'{"metadata": {"name": "a"}, "report": {"node": "a", "cards": 3}}',
        b'{"metadata": {"name": "a"}, "report": {"node": "b"}}',
    ],
)
def test_nonsense_is_refused(raw):
    with pytest.raises(ValueError, match="NodeReport"):
        decode_report(raw)


@pytest.mark.parametrize(
    ("change", "due_after"),
    [
        ({"bindings": ()}, 0),
        ({"profile": None}, 0),
        ({"cards": (CardHealth(uuid="GPU-a", idle_since=1, faults=("XID 79",)),)}, 0),
        ({"cards": (CardHealth(uuid="GPU-a", busy_since=2),)}, ACTIVITY_PAUSE),
        ({"bindings": (replace(BINDING, seen_at=2),), "reported_at": 2}, HEARTBEAT),
    ],
)
def test_how_soon_a_change_is_written(change, due_after):
    schedule = Schedule()
    assert schedule.due(REPORT, 0)
    schedule.published(REPORT, 0)
    moments = (0, ACTIVITY_PAUSE - 1, ACTIVITY_PAUSE, HEARTBEAT - 1, HEARTBEAT)
    assert next(now for now in moments if schedule.due(replace(REPORT, **change), now)) == due_after


def test_a_card_is_idle_or_busy_since_its_first_such_reading():
    cards, seen = (), []
    for at, utilisation in enumerate([0, 2, 90, 60, None, 0]):
        cards = track(cards, [Reading(at=at, uuid="GPU-a", index=0, utilisation=utilisation)])
        seen.append((cards[0].idle_since, cards[0].busy_since))
    assert seen == [(0, None), (0, None), (None, 2), (None, 2), (None, None), (5, None)]

    lost = track(cards, [Reading(at=6, index=0, faults=("XID 79",), error="GPU is lost")])
    assert lost == (CardHealth(uuid="GPU-a", index=0, faults=("XID 79", "GPU is lost")),)
    assert track(cards, [Reading(at=7, uuid="GPU-new", index=0, utilisation=0)])[0].idle_since == 7


async def test_bindings_hold_each_gpu_once_and_no_other_device():
    with StandInPodResources() as kubelet:
        kubelet.pods = {
            ("ml", "train"): {"nvidia.com/gpu": ["GPU-b", "GPU-a"], "nvidia.com/hostdev": ["0000:01:00.0"]},
            ("ml", "slice"): {"nvidia.com/mig-1g.10gb": ["MIG-c"]},
            ("web", "front"): {},
        }
        assert [(each.pod, each.devices, each.seen_at) for each in await list_bindings(kubelet.socket, 5)] == [
            ("slice", ("MIG-c",), 5),
            ("train", ("GPU-a", "GPU-b"), 5),
        ]
        kubelet.overloaded = True
        with pytest.raises(PoolwatchError, match="RESOURCE_EXHAUSTED"):
            await list_bindings(kubelet.socket, 6)


def test_an_agent_with_no_cluster_and_no_kubelet_keeps_working(host_gpus, tmp_path):
    host_gpus([])
    absent = tmp_path / "absent"
    flags = ["--publish", "--node=gpu-1", "--interval=0.05", "--kubeconfig", absent]
    with AgentProcess(tmp_path, *flags, "--pod-resources-socket", absent) as agent:
        agent.wait_for("recorded a profile")
        agent.wait_for("publishing the node report failed")
        assert agent.stop() == 0
        assert agent.log.count("will be retried") == 2
        assert "Traceback" not in agent.log
