"""Pods for the real node, and reading what its agent publishes."""

import json

import pytest

from poolwatch.backends.decoding.node_reports import COLLECTION, decode_report
from tests.support.node.images import BUSYBOX, POOLWATCH
from tests.support.node.real_node import NAME
from tests.support.objects import GPU
from tests.support.paths import ROOT

DEPLOY = ROOT / "deploy"
# The first test of a file also waits for the node, and perhaps for the image.
UNHURRIED = pytest.mark.timeout(900)
STAY = "trap exit TERM; sleep infinity & wait"


def spec(script=f"echo $GIVEN_DEVICES; {STAY}", gpus=0, resource=GPU, **more):
    container = {"name": "main", "image": BUSYBOX, "command": ["sh", "-c", script]}
    limits = {"resources": {"limits": {resource: str(gpus)}}} if gpus else {}
    return {"containers": [container | limits], "automountServiceAccountToken": False} | more


def python_spec(script, *arguments):
    return spec(containers=[{"name": "main", "image": POOLWATCH, "command": ["python", "-c", script, *arguments]}])


def pod(name, pod_spec, **labels):
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": labels}, "spec": pod_spec}


def given(node, running_pod):
    """The device IDs that the container itself says it was given."""
    return node.wait(lambda: node.log(running_pod).strip()).split(",")


def remove(node, *names):
    node.kubectl("delete", "pod", *names)


def published(node, condition=lambda report: report.profile and report.cards):
    def matching():
        report = decode_report(json.dumps(node.request("GET", f"{COLLECTION}/{NAME}")).encode())
        return condition(report) and report

    return node.wait(matching)


def apply(node, *how):
    node.kubectl("apply", "--validate=strict", "--warnings-as-errors", *how)
