"""deploy/agent.yaml on a real control plane. Nobody here has more than that file grants."""

import json
import time

import pytest
from msgspec.structs import replace

from poolwatch.backends.decoding.node_reports import COLLECTION, decode_report, encode_report
from poolwatch.backends.kube.api import Api
from poolwatch.backends.kube.errors import ApiError
from poolwatch.backends.kube.kubeconfig import load_target
from poolwatch.backends.rest import dcgm
from poolwatch.backends.rpc.client import through_cluster
from poolwatch.backends.rpc.health_probe import probe_pod
from poolwatch.core.errors import PoolwatchError
from poolwatch.core.model.telemetry import NodeReport
from tests.agent.agent_process import AgentProcess
from tests.support import nvml
from tests.support.cluster_client import ignoring
from tests.support.control_plane import ControlPlane, write_kubeconfig
from tests.support.installed import in_process
from tests.support.kubelet import StandInKubelet
from tests.support.nvml import Gpu, uuid_of
from tests.support.paths import ROOT
from tests.support.pod_resources import StandInPodResources
from tests.support.waiting import until

MANIFEST = ROOT / "deploy/agent.yaml"
NODE = "gpu-1"


@pytest.fixture(scope="module")
def kubelet():
    with StandInKubelet() as kubelet:
        yield kubelet


@pytest.fixture(scope="module")
def plane(tmp_path_factory, kubelet):
    """Its own control plane, since the manifest's admission policy and CRD would outlive these tests."""
    with ControlPlane(tmp_path_factory.mktemp("plane")) as plane:
        plane.kubectl("apply", "--validate=strict", "--warnings-as-errors", "-f", MANIFEST)
        room = {"cpu": "8", "memory": "8Gi", "pods": "10"}
        for name, labels in ((NODE, {"nvidia.com/gpu.present": "true"}), ("cpu-1", {})):
            status = {"capacity": room, "allocatable": room, **kubelet.node_status()}
            metadata = {"name": name, "labels": labels}
            spec = {"taints": [{"key": "nvidia.com/gpu", "effect": "NoSchedule"}]}
            plane.create({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": spec, "status": status})
        binding = [
            "rolebinding",
            "profilers",
            "--role=poolwatch-profiler",
            "--serviceaccount=default:operator",
        ]
        plane.kubectl("create", "-n", "poolwatch", *binding)
        binding = ["clusterrolebinding", "readers", "--clusterrole=poolwatch-report-reader"]
        plane.kubectl("create", *binding, "--serviceaccount=default:reader")
        yield plane


@pytest.fixture(scope="module")
def pod(plane):
    """The pod that the real DaemonSet controller and scheduler made."""
    (pod,) = until(lambda: [each for each in plane.list("Pod", "poolwatch") if each["spec"].get("nodeName")])
    assert pod["spec"]["nodeName"] == NODE
    return pod


@pytest.fixture(scope="module")
def agent_kubeconfig(plane, pod):
    """Holds the token that the kubelet would mount into that pod."""
    bound = {"apiVersion": "v1", "kind": "Pod", "name": pod["metadata"]["name"]}
    path = f"/api/v1/namespaces/poolwatch/serviceaccounts/{pod['spec']['serviceAccountName']}/token"
    token = plane.request("POST", path, {"spec": {"boundObjectRef": bound}})["status"]["token"]
    return write_kubeconfig(plane.folder / "agent.kubeconfig", plane.cluster, {"token": token})


@pytest.fixture(scope="module")
def pod_resources():
    with StandInPodResources() as socket:
        yield socket


@pytest.fixture(scope="module")
def agent(tmp_path_factory, pod, agent_kubeconfig, kubelet, pod_resources):
    folder, name = tmp_path_factory.mktemp("agent"), pod["metadata"]["name"]
    env = nvml.environment(folder, [Gpu(), Gpu(utilisation=90)]) | container_environment(pod)
    _, *flags = pod["spec"]["containers"][0]["args"]
    flags += [
        "--kubeconfig",
        agent_kubeconfig,
        "--pod-resources-socket",
        pod_resources.socket,
        "--interval=0.1",
    ]
    with AgentProcess(folder, *flags, env=env) as agent:
        kubelet.ports["poolwatch", name, agent.port] = agent.port
        yield agent


def container_environment(pod):
    env = {}
    for entry in pod["spec"]["containers"][0]["env"]:
        if "valueFrom" in entry:
            section, field = entry["valueFrom"]["fieldRef"]["fieldPath"].split(".")
            value = pod[section][field]
        else:
            value = entry["value"]
            for name, earlier in env.items():
                value = value.replace(f"$({name})", earlier)
        env[entry["name"]] = value
    return env


def published(plane, condition=lambda report: report.profile and report.cards):
    def matching():
        with ignoring(404):
            report = decode_report(json.dumps(plane.request("GET", f"{COLLECTION}/{NODE}")).encode())
            return condition(report) and report

    return until(matching)


def polls(pod_resources, count):
    target = pod_resources.calls + count
    until(lambda: pod_resources.calls >= target)


def api_as(plane, account):
    return Api(load_target(str(plane.kubeconfig_for_account("default", account))))


async def test_the_agent_publishes_one_object_that_its_node_owns(plane, pod, agent):
    report = published(plane)
    assert (report.agent_namespace, report.agent_pod) == ("poolwatch", pod["metadata"]["name"])
    assert (report.agent_port, report.profile.backend, len(report.profile.gpus)) == (agent.port, NODE, 2)
    assert [(bool(card.idle_since), bool(card.busy_since)) for card in report.cards] == [
        (True, False),
        (False, True),
    ]
    async with api_as(plane, "reader") as api:
        (found,) = json.loads(await api.get(COLLECTION))["items"]
    (owner,) = found["metadata"]["ownerReferences"]
    assert (owner["kind"], owner["uid"]) == ("Node", plane.get("Node", NODE)["metadata"]["uid"])


def test_bindings_are_published_on_change_only(plane, agent, pod_resources):
    published(plane)
    pod_resources.pods = {("ml", "train"): {"nvidia.com/gpu": [uuid_of(1)]}}
    first = published(plane, lambda report: report.bindings)
    assert [(each.pod, each.devices) for each in first.bindings] == [("train", (uuid_of(1),))]

    polls(pod_resources, 3)
    pod_resources.overloaded = True
    polls(pod_resources, 3)
    pod_resources.overloaded = False
    assert published(plane) == first

    # The same name and the same card, but another pod.
    held, pod_resources.pods = pod_resources.pods, {}
    polls(pod_resources, 2)
    recreated, pod_resources.pods = time.time(), held
    again = published(plane, lambda report: report.bindings and report.bindings[0].seen_at > recreated)
    assert again.bindings[0].devices == (uuid_of(1),)


def test_publishing_resumes_after_a_refusal(plane, agent, pod_resources):
    published(plane)
    role = plane.get("ClusterRole", "poolwatch-agent")
    plane.patch("ClusterRole", "poolwatch-agent", {"rules": []})

    def refused():
        pod_resources.pods = {("ml", f"pod-{pod_resources.calls}"): {"nvidia.com/gpu": [uuid_of(0)]}}
        return "publishing the node report failed" in agent.log

    until(refused)
    pod_resources.pods = {("ml", "late"): {"nvidia.com/gpu": [uuid_of(0)]}}
    plane.patch("ClusterRole", "poolwatch-agent", {"rules": role["rules"]})
    assert published(plane, lambda report: [each.pod for each in report.bindings] == ["late"])


async def test_an_agent_cannot_write_the_report_of_another_node(plane, agent, agent_kubeconfig):
    published(plane)
    body = json.dumps(encode_report(NodeReport(node="cpu-1"))).encode()
    async with Api(load_target(str(agent_kubeconfig))) as api:
        with pytest.raises(ApiError, match="only the report of its own node"):
            # The policy takes effect a moment after it is applied.
            for _ in range(10_000):
                await api.send("POST", COLLECTION, body, params={"dryRun": "All"})


async def test_an_operator_profiles_and_streams_through_port_forward(plane, agent):
    before = published(plane)
    async with api_as(plane, "operator") as api, through_cluster(api, before) as client:
        profile = await client.profile()
        readings = await anext(client.telemetry(1))
    assert [each.utilisation for each in readings] == [0, 90]
    assert published(plane, lambda report: report.profile == profile).previous_profile == before.profile


@pytest.mark.parametrize(
    ("account", "change", "advice"),
    [
        ("reader", {}, "the Role poolwatch-profiler"),
        ("operator", {"agent_port": 1}, "not listening on port 1: see `kubectl -n poolwatch logs"),
        ("operator", {"agent_pod": "gone"}, "poolwatch/gone is gone"),
        ("operator", {"agent_port": None}, "call its agent by address"),
        ("operator", {"source": "dcgm-exporter"}, "kubectl apply -f deploy/agent.yaml"),
    ],
)
async def test_an_agent_out_of_reach_comes_with_advice(plane, agent, account, change, advice):
    report = replace(published(plane), **change)
    with pytest.raises(PoolwatchError, match=advice):
        async with api_as(plane, account) as api, through_cluster(api, report) as client:
            await client.get_profile()


async def test_a_pod_is_probed_through_port_forward(plane, pod, agent):
    name = pod["metadata"]["name"]
    async with api_as(plane, "operator") as api:
        assert (await probe_pod(api, "poolwatch", name, agent.port, 30)).state == "serving"
        assert (await probe_pod(api, "poolwatch", name, 1, 30)).state == "refused"
        assert (await probe_pod(api, "poolwatch", "gone", 1, 30)).state == "unreachable"
    async with api_as(plane, "reader") as api:
        assert "pods/portforward" in (await probe_pod(api, "poolwatch", name, agent.port, 30)).detail


async def test_a_forbidden_scrape_names_the_permission(plane):
    async with api_as(plane, "reader") as api:
        with pytest.raises(ApiError, match="get on pods/proxy in gpu-operator"):
            await dcgm.scrape(api, "gpu-operator", "exporter", NODE, 0)


def test_the_commands_reach_the_agent_with_the_roles_in_deploy(plane, agent):
    plane.kubectl("apply", "--validate=strict", "-f", MANIFEST.with_name("reader.yaml"))
    accounts = ["--serviceaccount=default:operator", "--serviceaccount=default:viewer"]
    plane.kubectl("create", "clusterrolebinding", "consoles", "--clusterrole=poolwatch-reader", *accounts)
    operator, viewer = (["--kubeconfig", plane.kubeconfig_for_account("default", n)] for n in ("operator", "viewer"))
    published(plane)

    done = until(lambda: (done := in_process("profile", NODE, "--format=json", *operator)).returncode == 0 and done)
    (profile,) = json.loads(done.stdout)
    assert [gpu["uuid"] for gpu in profile["gpus"]] == [uuid_of(0), uuid_of(1)]
    assert uuid_of(1) in in_process("profile", NODE, "--get", *viewer).stdout
    refused = in_process("profile", NODE, *viewer)
    assert refused.returncode == 1
    assert "the Role poolwatch-profiler" in refused.stderr

    assert f"the one on {NODE} answers through port-forward" in in_process("doctor", *operator).stdout
    assert "the Role poolwatch-profiler" in in_process("doctor", *viewer).stdout
