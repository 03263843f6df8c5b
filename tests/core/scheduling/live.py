"""Reading the real control plane, and the little of a kubelet that these tests need."""

from tests.support.cluster_client import ignoring
from tests.support.objects import fleet_of, pod, running
from tests.support.waiting import until

KINDS = ("Node", "Pod", "PodDisruptionBudget", "ResourceQuota", "Job", "ResourceSlice", "ResourceClaim")


def fleet_now(plane):
    return fleet_of(*(obj for kind in KINDS for obj in plane.list(kind)))


def tried(plane, name, namespace="default"):
    """The pod, once the scheduler has bound it or found no node."""

    def decided():
        found = plane.get("Pod", name, namespace) | {"apiVersion": "v1", "kind": "Pod"}
        conditions = found["status"].get("conditions", ())
        return any(c["status"] == "True" or c.get("reason") == "Unschedulable" for c in conditions) and found

    return until(decided)


def await_scheduler(plane, last_node):
    """The scheduler learns of nodes in order, so it knows them all once it can place a pod on the last."""
    anywhere = [{"operator": "Exists"}]
    plane.create(pod("scout", 0, cpu="0", nodeSelector={"kubernetes.io/hostname": last_node}, tolerations=anywhere))
    until(lambda: plane.get("Pod", "scout")["spec"].get("nodeName"))


def start_bound_pods(plane):
    bound = plane.request("GET", "/api/v1/pods?fieldSelector=status.phase=Pending,spec.nodeName!=")["items"]
    for each in bound:
        status = running()
        status["conditions"] += each["status"].get("conditions", ())
        with ignoring(404, 409):
            plane.patch("Pod", each["metadata"]["name"], {"status": status}, each["metadata"]["namespace"], "status")
