"""The test control plane does what the other suites rely on."""

import signal
import subprocess
import sys

from tests.support.paths import ROOT
from tests.support.waiting import until

GPU = "nvidia.com/gpu"


def test_controllers_and_scheduler_place_pods_and_reset_removes_everything(control_plane):
    room = {"cpu": "8", "memory": "8Gi", "pods": "10", GPU: "8"}
    status = {"capacity": room, "allocatable": room}
    control_plane.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1"}, "status": status})
    labels = {"app": "serve"}
    container = {"name": "main", "image": "serve", "resources": {"limits": {GPU: "1"}}}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
    control_plane.create(
        {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": "serve", "namespace": "team", "finalizers": ["example.com/hold"]},
            "spec": {"replicas": 2, "selector": {"matchLabels": labels}, "template": template},
        }
    )
    control_plane.install_crd("example.com", "v1", "Widget", "widgets")
    control_plane.create({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}})
    until(lambda: [pod["spec"].get("nodeName") for pod in control_plane.list("Pod")] == ["n1", "n1"])

    control_plane.reset()

    for kind in ("Node", "Pod", "Deployment", "ReplicaSet", "Widget"):
        assert control_plane.list(kind) == []
    control_plane.remove_crd("example.com", "widgets")
    assert "Widget" not in {resource.kind for resource in control_plane.resources()}


def test_a_pod_keeps_the_status_that_it_is_created_with(control_plane):
    spec = {"nodeName": "n1", "containers": [{"name": "main", "image": "serve"}]}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": spec}
    control_plane.create({**pod, "status": {"phase": "Running"}})
    assert control_plane.kubectl("get", "pod", "p", "-o", "jsonpath={.status.phase}") == "Running"


def test_children_die_when_their_parent_is_killed(tmp_path):
    code = (
        "import os, pathlib, sys; from tests.support.daemons import Daemon;"
        "child = Daemon(['sleep', '600'], pathlib.Path(sys.argv[1]));"
        "print(child.process.pid, flush=True); os.kill(os.getpid(), 9)"
    )
    command = [sys.executable, "-c", code, tmp_path / "log"]
    parent = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert parent.returncode == -signal.SIGKILL
    state = ["ps", "-o", "stat=", "-p", parent.stdout.strip()]
    until(lambda: subprocess.run(state, capture_output=True, text=True).stdout[:1] in ("", "Z"))
