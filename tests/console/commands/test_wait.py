"""`poolwatch wait` on a real control plane, with real gRPC servers. Each pod has a loopback address of its own."""

import asyncio
import contextlib
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from poolwatch.backends.rpc.health_probe import probe
from poolwatch.backends.rpc.library import grpc
from tests.support import objects
from tests.support.daemons import Daemon, free_ports
from tests.support.installed import Running, in_process
from tests.support.kubelet import StandInKubelet
from tests.support.paths import ROOT
from tests.support.waiting import until

EXAMPLE = ROOT / "deploy/wait-example.yaml"
SERVING, NOT_SERVING = health_pb2.HealthCheckResponse.SERVING, health_pb2.HealthCheckResponse.NOT_SERVING
LIST_PODS = [{"apiGroups": [""], "resources": ["pods"], "verbs": ["list", "watch"]}]


@pytest.fixture
def serve():
    """Starts a gRPC server that is NOT_SERVING, and returns what switches it."""
    servers = []

    def start(address, with_health=True):
        server, servicer = grpc.server(ThreadPoolExecutor(2)), health.HealthServicer()
        servicer.set("", NOT_SERVING)
        if with_health:
            health_pb2_grpc.add_HealthServicer_to_server(servicer, server)
        server.add_insecure_port(address)
        server.start()
        servers.append(server)
        return lambda status: servicer.set("", status)

    yield start
    for server in servers:
        server.stop(None).wait()


def scheduled(plane, namespace, count):
    def all_bound():
        pods = [pod for pod in plane.list("Pod", namespace) if pod["spec"].get("nodeName")]
        return len(pods) == count and sorted(pods, key=lambda pod: pod["metadata"]["name"])

    return until(all_bound)


def start(plane, pod, ip, unready=()):
    """Does the kubelet's part."""
    status = {"podIP": ip, "podIPs": [{"ip": ip}]}
    for part, key in (("initContainers", "initContainerStatuses"), ("containers", "containerStatuses")):
        if names := [container["name"] for container in pod["spec"].get(part, ())]:
            running = objects.running(*names)
            states = running.pop("containerStatuses")
            status |= running | {key: [each | {"ready": each["name"] not in unready} for each in states]}
    plane.patch("Pod", pod["metadata"]["name"], {"status": status}, pod["metadata"]["namespace"], "status")


def job(name, size, containers, **spec):
    template = {"spec": {"restartPolicy": "Never", "terminationGracePeriodSeconds": 0, "containers": containers}}
    spec |= {"completionMode": "Indexed", "completions": size, "parallelism": size, "template": template}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec}


def test_the_example_waits_for_a_worker_and_then_for_its_own_user_code(control_plane, serve):
    plane, (port,) = control_plane, free_ports(1)
    plane.create(objects.node("n1", gpus=0))
    manifest = EXAMPLE.read_text().replace("50052", str(port))
    plane.kubectl("apply", "--validate=strict", "--warnings-as-errors", "-f", "-", input=manifest)
    controller, *workers = pods = scheduled(plane, "wait-example", 3)
    switches = []
    for number, pod in enumerate(pods, 2):
        start(plane, pod, f"127.0.0.{number}")
        switches.append(serve(f"127.0.0.{number}:{port}"))
    switches[1](SERVING)
    own, slow = controller["metadata"]["name"], workers[1]["metadata"]["name"]
    account = plane.kubeconfig_for_account("wait-example", controller["spec"]["serviceAccountName"])
    _, *arguments = controller["spec"]["containers"][0]["command"]

    with Running(*arguments, env={"KUBECONFIG": str(account), "POD_NAME": own}) as waiting:
        waiting.blocks_on(f"1 of 2 ready; rank 1 ({slow}): user-code: port {port}: not serving")
        switches[2](SERVING)
        waiting.blocks_on(f"2 of 2 ready; {own}: user-code: port {port}: not serving")
        assert waiting.stdout == ""
        switches[0](SERVING)
        done = waiting.finish()
    assert (done.returncode, done.stdout) == (0, "every rank serves\n")


def test_the_example_s_user_code_runs(tmp_path):
    (script,) = (each["data"]["serve.py"] for each in yaml.safe_load_all(EXAMPLE.read_text()) if "data" in each)
    address = f"127.0.0.1:{free_ports(1)[0]}"
    server = Daemon(["env", f"LISTEN={address}", "LOADING_SECONDS=0", sys.executable, "-c", script], tmp_path / "log")
    with contextlib.ExitStack() as stack:
        stack.callback(server.stop)
        assert until(lambda: server.check() or asyncio.run(probe(address, 30)).state == "serving")


def test_as_a_rank_it_waits_for_its_pod_s_other_containers_and_never_for_its_own(control_plane):
    plane = control_plane
    plane.create(objects.node("n1", gpus=0))
    containers = [
        {"name": "rex", "image": "x", "command": ["sh", "-c", "exec poolwatch wait job/rex -- controller"]},
        {"name": "user-code", "image": "x"},
    ]
    plane.create(job("rex", 2, containers))
    lead, worker = scheduled(plane, "default", 2)
    start(plane, lead, "127.0.0.1", unready=("rex", "user-code"))
    start(plane, worker, "127.0.0.3")
    # As in an Indexed Job, the host name is not the pod's name, and resolves to the pod's address.
    inside = {"KUBECONFIG": str(plane.kubeconfig), "KUBERNETES_SERVICE_HOST": "127.0.0.1", "HOSTNAME": "127.0.0.1"}
    with Running("wait", "job/rex", "--", "sh", "-c", "echo $$; exit 7", env=inside) as waiting:
        waiting.blocks_on(f"rank 0 ({lead['metadata']['name']}): user-code: running, not ready")
        start(plane, lead, "127.0.0.1", unready=("rex",))
        done = waiting.finish()
    assert (done.returncode, int(done.stdout)) == (7, waiting.process.pid)


def test_from_outside_it_probes_through_port_forward_and_needs_every_counted_pod(control_plane, serve):
    plane, ports = control_plane, free_ports(2)
    reader = plane.kubeconfig_for("reader", LIST_PODS, "default")
    forward = {"apiGroups": [""], "resources": ["pods/portforward"], "verbs": ["get", "create"]}
    prober = plane.kubeconfig_for("prober", [*LIST_PODS, forward], "default")
    with StandInKubelet() as kubelet:
        node = objects.node("n1", gpus=0)
        node["status"] |= kubelet.node_status()
        plane.create(node)
        plane.create(objects.pod("a", gpus=0, on="n1", labels={"app": "rex"}))
        serve(f"127.0.0.1:{ports[0]}")(SERVING)
        serve(f"127.0.0.1:{ports[1]}", with_health=False)
        kubelet.ports["default", "a", 50052] = ports[0]
        flags = ["-l", "app=rex", "--count=2", "--grpc=50052"]
        with Running("wait", *flags, "--kubeconfig", prober) as waiting:
            refused = in_process("wait", *flags, "--kubeconfig", reader)
            waiting.blocks_on("1 of 2 ready; no pod for 1 rank")
            plane.create(objects.pod("b", gpus=0, on="n1", labels={"app": "rex"}))
            waiting.blocks_on("b: port 50052: refused")
            kubelet.ports["default", "b", 50052] = ports[1]
            done = waiting.finish()
    assert done.returncode == 0
    assert "has no health service, in b" in done.stderr
    assert refused.returncode == 1
    assert "No permission to get pods/portforward in default" in refused.stderr


def test_it_gives_up_with_the_reason(control_plane):
    plane = control_plane
    admin = ["--kubeconfig", plane.kubeconfig]
    plane.create(objects.node("n1", gpus=0))
    plane.create(job("train", 1, [{"name": "main", "image": "x"}], backoffLimit=0))
    (pod,) = scheduled(plane, "default", 1)
    name = pod["metadata"]["name"]
    start(plane, pod, "127.0.0.2", unready=("main",))
    no_jobs = plane.kubeconfig_for("reader", LIST_PODS, "default")
    cases = {
        f"Job/train: not ready after 0.1 s: rank 0 ({name}): main: running": ["job/train", "--timeout=0.1", *admin],
        "it has not appeared in namespace default. Did you mean train?": ["jobs.batch/trian", "--timeout=0", *admin],
        "has no kind MPIJob": ["mpijob/train", *admin],
        "No permission to list jobs.batch in default": ["job/train", "--kubeconfig", no_jobs],
    }
    for message, arguments in cases.items():
        done = in_process("wait", *arguments)
        assert done.returncode == 1
        assert message in done.stderr.splitlines()[-1]

    with Running("wait", "job/train", *admin, "--", "echo", "ran") as waiting:
        waiting.blocks_on("not ready")
        plane.patch("Pod", name, {"status": {"phase": "Failed"}}, "default", "status")
        done = waiting.finish()
    assert (done.returncode, done.stdout) == (1, "")
    assert "Job/train: can no longer become ready: it is finished (failed)" in done.stderr


def test_a_container_that_will_never_restart_ends_the_wait(control_plane):
    containers = [{"name": name, "image": "x"} for name in ("rex", "user-code")]
    pod = objects.pod("node-a", on="n1", containers=containers, restartPolicy="Never")
    pod["status"] = objects.running("rex", "user-code")
    pod["status"]["containerStatuses"][1] |= {"ready": False, "state": {"terminated": {"exitCode": 3}}}
    control_plane.create(objects.node("n1", gpus=0))
    control_plane.create(pod)
    done = in_process("wait", "--pods", "node-a,node-b", "--kubeconfig", control_plane.kubeconfig)
    assert done.returncode == 1
    assert done.stderr.splitlines() == [
        "  node-a: user-code: failed (Error, exit 3)",
        "  node-b: no such pod",
        "poolwatch: Pods node-a, node-b: can no longer become ready: "
        "user-code has failed, and node-a never restarts a container",
    ]
