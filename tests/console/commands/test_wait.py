"""`poolwatch wait` on a real control plane, with statuses that the tests write. tests/node runs it in real pods."""

from tests.support import objects
from tests.support.installed import Running, in_process
from tests.support.waiting import until

LIST_PODS = [{"apiGroups": [""], "resources": ["pods"], "verbs": ["list", "watch"]}]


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
