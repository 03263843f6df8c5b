"""Pools whose pods real controllers recreate, and a stand-in kubelet that also witnesses every eviction."""

import contextlib
import http.client
import json
import os
import socket
import ssl
import subprocess
import threading
from collections import Counter, defaultdict
from urllib.parse import urlsplit

from tests.core.builders import PRODUCT
from tests.core.scheduling.live import tried
from tests.support.cluster_client import RequestFailed, ignoring
from tests.support.objects import node, pod, pod_spec, running
from tests.support.waiting import until


def spec_of(task, pool):
    selector = {PRODUCT: pool} | ({"zone": task.zone} if task.zone else {})
    return {"gpus": task.gpus, "cpu": str(task.cpus), "nodeSelector": selector}


def name_of(task):
    return f"g{task.gpus}-c{task.cpus}{task.zone}"


def build(plane, pool, layout, **more):
    """One pool with a namespace of its own. Each ReplicaSet adopts pods that are placed as the layout says."""
    for n, machine in enumerate(layout.machines):
        on = f"{pool}-n{n}"
        plane.create(node(on, machine.gpus, pool, str(machine.cpus), {"zone": machine.zone}))
        for i, task in enumerate(layout.pinned[n]):
            plane.create(pod(f"pin-{n}-{i}", on=on, namespace=pool, **spec_of(task, pool)))
        for i, task in enumerate(layout.movable[n]):
            labels = {"app": name_of(task)}
            plane.create(pod(f"pod-{n}-{i}", on=on, namespace=pool, labels=labels, **spec_of(task, pool), **more))
    tasks = [task for tasks in layout.movable for task in tasks]
    for task in set(tasks):
        labels = {"app": name_of(task)}
        template = {"metadata": {"labels": labels}, "spec": pod_spec(**spec_of(task, pool), **more)}
        spec = {"replicas": tasks.count(task), "selector": {"matchLabels": labels}, "template": template}
        metadata = {"name": name_of(task), "namespace": pool}
        plane.create({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": metadata, "spec": spec})
    until(lambda: sum("ownerReferences" in p["metadata"] for p in plane.list("Pod", pool)) == len(tasks))


def protect(plane, pool):
    spec = {"maxUnavailable": 1, "selector": {"matchExpressions": [{"key": "app", "operator": "Exists"}]}}
    metadata = {"name": "one-at-a-time", "namespace": pool}
    plane.create({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": spec})
    until(lambda: plane.get("PodDisruptionBudget", "one-at-a-time", pool)["status"]["disruptionsAllowed"] == 1)


def submit(plane, pool, name, task):
    plane.create(pod(name, namespace=pool, **spec_of(task, pool)))
    assert "nodeName" not in tried(plane, name, pool)["spec"]


def fill(plane, pool, on):
    """Takes every free GPU of a node, past any taint."""
    pods = (p for p in plane.list("Pod", pool) if p["spec"].get("nodeName") == on)
    held = sum(int(p["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"]) for p in pods)
    plane.create(pod(f"filler-{on}", max(1, 8 - held), on, pool))


def seated(plane, pool):
    return {p["metadata"]["name"]: p["spec"]["nodeName"] for p in plane.list("Pod", pool) if "nodeName" in p["spec"]}


def taints(plane, pool):
    nodes = plane.request("GET", f"/api/v1/nodes?labelSelector={PRODUCT}={pool}")["items"]
    return {each["metadata"]["name"]: each["spec"]["taints"] for each in nodes if each["spec"].get("taints")}


def with_kubectl(plane):
    return os.environ | {"PATH": f"{plane.binary('kubectl').parent}{os.pathsep}{os.environ['PATH']}"}


def piped(plane, lines, **variables):
    """As `jq -r '.commands[]' | sh` would."""
    script, env = "".join(f"{line}\n" for line in lines), with_kubectl(plane) | variables
    return subprocess.run(["sh"], input=script, env=env, capture_output=True, text=True, timeout=120)


class Kubelet:
    """Makes each pod Ready once it is bound, unless `before_start[namespace](pod)` says False, and ends evicted ones.

    `evicted` has, by namespace, the UIDs that were evicted or preempted. `most_down` has the most pods of one owner
    that were at once evicted and not yet replaced by a Ready one.
    """

    def __init__(self, plane):
        self.before_start, self.evicted, self.most_down = {}, defaultdict(list), Counter()
        self.withheld = defaultdict(list)
        self._plane, self._down, self._seen = plane, Counter(), set()
        self._socket, self._ending, self._failure = None, threading.Event(), None
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._ending.set()
        with contextlib.suppress(OSError, AttributeError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        assert self._failure is None

    def settle(self):
        """Until it has seen all that happened to pods before now."""
        marker = self._plane.create(pod(f"marker-{len(self._seen)}", 0, "nowhere") | {"status": {}})["metadata"]
        until(lambda: self._failure or marker["uid"] in self._seen)
        assert self._failure is None

    def start(self, each):
        metadata = each["metadata"]
        # Counted first, because whoever waits for it may evict the next pod at once.
        self._down[self._service(each)] = max(0, self._down[self._service(each)] - 1)
        status = running()
        status["conditions"] += each["status"].get("conditions", ())
        with ignoring(404, 409):
            self._plane.patch("Pod", metadata["name"], {"status": status}, metadata["namespace"], "status")

    def stop(self, each):
        metadata = each["metadata"]
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}}
        with ignoring(404, 409):
            self._plane.request(
                "DELETE", f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}", options
            )

    @staticmethod
    def _service(each):
        return each["metadata"]["namespace"], each["metadata"].get("labels", {}).get("app")

    def _run(self):
        context = ssl.create_default_context(cafile=self._plane.ca_file)
        while not self._ending.is_set():
            connection = http.client.HTTPSConnection(urlsplit(self._plane.url).netloc, context=context)
            try:
                with contextlib.closing(connection), contextlib.suppress(OSError, http.client.HTTPException):
                    headers = {"Authorization": f"Bearer {self._plane.token}"}
                    connection.request("GET", "/api/v1/pods?watch=true", headers=headers)
                    self._socket = connection.sock
                    for line in () if self._ending.is_set() else connection.getresponse():
                        if line.endswith(b"\n") and (event := json.loads(line)).get("type") not in (None, "ERROR"):
                            self._notice(event["object"])
            except (RequestFailed, AssertionError) as error:
                self._failure = error
            self._ending.wait(0.1)

    def _notice(self, each):
        namespace, uid = each["metadata"]["namespace"], each["metadata"]["uid"]
        reasons = {condition.get("reason") for condition in each["status"].get("conditions", ())}
        if reasons & {"EvictionByEvictionAPI", "PreemptionByScheduler"}:
            if uid not in self.evicted[namespace]:
                self.evicted[namespace].append(uid)
                self._down[self._service(each)] += 1
                self.most_down[namespace] = max(self.most_down[namespace], self._down[self._service(each)])
            if each["metadata"].get("deletionGracePeriodSeconds"):
                self.stop(each)
        elif each["spec"].get("nodeName") and each["status"]["phase"] == "Pending" and uid not in self._seen:
            self._seen.add(uid)
            # A pod that a test puts on a node gets its status from the test.
            if any(condition["type"] == "PodScheduled" for condition in each["status"].get("conditions", ())):
                is_replacement = "ownerReferences" in each["metadata"]
                if is_replacement and self.before_start.get(namespace, bool)(each) is False:
                    self.withheld[namespace].append(each)
                else:
                    self.start(each)
