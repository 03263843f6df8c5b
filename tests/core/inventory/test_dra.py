"""Devices that come through ResourceSlices and claims, and OpenRL's Workloads on top of them."""

import pytest

from poolwatch.core.words import timestamp
from tests.core.builders import allocated, claimant, counts, edit, placed, taint, thing, verdict_of, worker, workload
from tests.support.objects import DRIVER, GPU, NOW, claim, fleet_of, node, pod, resource_slice

POOL = "NVIDIA-H100/dra"
NODE = node("n1", 0, None)
SLICE = resource_slice("n1", ["GPU-0", "GPU-1", "GPU-2", "GPU-3"])


def device(name, consumes=None, **attributes):
    body = {"name": name, "attributes": {key: {"string": value} for key, value in attributes.items()}}
    counters = {"memory": {"value": consumes}}
    return body | ({"consumesCounters": [{"counterSet": "card", "counters": counters}]} if consumes else {})


def in_version(obj, version):
    obj = obj | {"apiVersion": f"resource.k8s.io/{version}"}
    if version != "v1beta1":
        return obj
    if obj["kind"] == "ResourceSlice":
        return edit(obj, spec={"devices": [{"name": d["name"], "basic": d} for d in obj["spec"]["devices"]]})
    return edit(obj, spec={"devices": {"requests": [r["exactly"] for r in obj["spec"]["devices"]["requests"]]}})


@pytest.mark.parametrize("version", ["v1", "v1beta2", "v1beta1"])
def test_a_claim_resolves_to_uuids_in_every_version(version):
    objects = (in_version(obj, version) for obj in (SLICE, allocated("c", "n1", "gpu-2"), claim("next", 3)))
    fleet = fleet_of(NODE, *objects, claimant("a", "c", "n1"), claimant("p", "next"))
    assert counts(fleet) == {POOL: (4, 1, 3, 0)}
    assert (placed(fleet)["a"].gpus, placed(fleet)["a"].identity_source) == (("GPU-2",), "claim")
    assert [waiting.count for waiting in fleet.pending] == [3]


def test_a_claim_made_from_a_template_is_found_through_pod_status():
    holder = pod("a", 0, "n1", resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "one"}])
    holder = edit(holder, status={"resourceClaimStatuses": [{"name": "gpu", "resourceClaimName": "a-x"}]})
    assert placed(fleet_of(NODE, SLICE, allocated("a-x", "n1", "gpu-1"), holder))["a"].gpus == ("GPU-1",)


def test_a_plain_request_that_dra_satisfied_counts_once():
    mapping = {"resourceClaimName": "c", "requestMappings": [{"containerName": "main", "resourceName": GPU}]}
    holder = edit(pod("a", 2, "n1"), status={"extendedResourceClaimStatus": mapping})
    alias = thing("resource.k8s.io/v1", "DeviceClass", DRIVER, {"extendedResourceName": GPU})
    objects = [NODE, SLICE, alias, allocated("c", "n1", "gpu-0", "gpu-1"), holder]
    assert counts(fleet_of(*objects)) == {POOL: (4, 2, 2, 0)}
    assert [verdict_of(*objects, pod("p", gpus)).verdict for gpus in (2, 3)] == ["fits", "capacity"]


def test_a_claim_with_no_pod_holds_its_devices_and_is_stale():
    fleet = fleet_of(NODE, SLICE, pod("other", 0, "n1"), allocated("left", "n1", "gpu-0"))
    assert counts(fleet) == {POOL: (4, 1, 3, 0)}
    assert placed(fleet)["ResourceClaim/left"].stale


def test_a_shared_claim_counts_once_and_admin_access_not_at_all():
    claims = [allocated("c", "n1", "gpu-0"), allocated("watch", "n1", "gpu-1", adminAccess=True)]
    fleet = fleet_of(NODE, SLICE, *claims, *(claimant(*pair, "n1") for pair in ("ac", "bc", ("m", "watch"))))
    assert (counts(fleet), set(placed(fleet))) == ({POOL: (4, 1, 3, 0)}, {"a", "b"})


def test_only_the_newest_generation_counts_and_a_partial_one_is_a_warning():
    pool = {"name": "n1", "generation": 2, "resourceSliceCount": 2}
    newer = edit(resource_slice("n1", ["GPU-9"]), metadata={"name": "newer"}, spec={"pool": pool})
    fleet = fleet_of(NODE, SLICE, newer)
    assert counts(fleet) == {POOL: (1, 0, 1, 0)}
    assert "1 of its 2 ResourceSlices" in fleet.warnings[0]


def test_a_pool_need_not_be_named_after_its_node():
    held = allocated("c", "rack/7", "gpu-1")
    del held["status"]["allocation"]["nodeSelector"]
    fleet = fleet_of(NODE, edit(SLICE, spec={"pool": {"name": "rack/7"}}), held, claimant("a", "c", "n1"))
    assert (list(fleet.nodes), placed(fleet)["a"].gpus) == (["n1"], ("GPU-1",))


@pytest.mark.parametrize(("effect", "unavailable"), [("NoSchedule", 2), ("NoExecute", 2), ("None", 0)])
def test_device_taints_block_from_the_slice_and_from_a_rule(effect, unavailable):
    first, *rest = SLICE["spec"]["devices"]
    tainted = edit(SLICE, spec={"devices": [first | {"taints": [taint("xid", "79", effect)]}, *rest]})
    spec = {"deviceSelector": {"pool": "n1", "device": "gpu-3"}, "taint": taint("repair", "", effect)}
    rule = thing("resource.k8s.io/v1alpha3", "DeviceTaintRule", "r", spec)
    assert counts(fleet_of(NODE, tainted, rule)) == {POOL: (4, 0, 4 - unavailable, unavailable)}


def dynamic_mig():
    part = {"type": "mig", "parentUUID": "GPU-0", "productName": "A100"}
    devices = [
        device("gpu-0", "80Gi", type="gpu", uuid="GPU-0", productName="A100"),
        device("half-0", "40Gi", profile="3g.40gb", **part),
        device("half-1", "40Gi", profile="3g.40gb", **part),
    ]
    counters = [{"name": "card", "counters": {"memory": {"value": "80Gi"}}}]
    return edit(SLICE, spec={"devices": devices, "sharedCounters": counters})


@pytest.mark.parametrize(
    ("taken", "whole", "halves"), [("half-0", (1, 0, 0, 1), (2, 1, 1, 0)), ("gpu-0", (1, 1, 0, 0), (2, 0, 0, 2))]
)
def test_a_device_that_overlaps_a_held_one_is_unavailable(taken, whole, halves):
    fleet = fleet_of(NODE, dynamic_mig(), allocated("c", "n1", taken), claimant("a", "c", "n1"))
    assert counts(fleet) == {"A100/dra": whole, "A100/dra/mig-3g.40gb": halves}
    assert fleet.nodes["n1"].host.cards == 1


def test_a_card_that_a_plugin_and_a_driver_both_publish_counts_once():
    fleet = fleet_of(node("n1", 4), SLICE, allocated("c", "n1", "gpu-0"), claimant("a", "c", "n1"), pod("b", 2, "n1"))
    assert (counts(fleet), fleet.nodes["n1"].host.cards) == ({"H100": (4, 3, 1, 0)}, 4)


def test_amd_devices_have_no_uuid_and_compute_domains_are_no_gpus():
    cards = edit(SLICE, spec={"driver": "gpu.amd.com", "devices": [device("gpu-0-128", productName="MI300X")]})
    channels = edit(SLICE, metadata={"name": "channels"}, spec={"driver": "compute-domain.nvidia.com"})
    held = allocated("c", "n1", "gpu-0-128", driver="gpu.amd.com")
    fleet = fleet_of(NODE, cards, channels, held, claimant("a", "c", "n1"))
    assert (counts(fleet), placed(fleet)["a"].gpus) == ({"MI300X/dra": (1, 1, 0, 0)}, ())


def test_a_claim_that_is_missing_from_the_data_is_a_warning():
    assert "default/a" in fleet_of(NODE, SLICE, claimant("a", "c", "n1")).warnings[0]


@pytest.mark.parametrize(("count", "verdict"), [(3, "fits"), (4, "capacity"), (5, "too-large")])
def test_a_known_device_class_is_evaluated_by_name(count, verdict):
    objects = [NODE, SLICE, allocated("c", "n1", "gpu-0"), claim("next", count), claimant("p", "next")]
    assert verdict_of(*objects).verdict == verdict


def test_a_claim_with_its_own_selectors_gets_only_what_they_pick():
    picky = claim("next")
    picky["spec"]["devices"]["requests"][0]["exactly"]["selectors"] = [{"cel": {"expression": "false"}}]
    assert verdict_of(NODE, SLICE, picky, claimant("p", "next")).obstacle == "devices"


PLACED = {"nodeName": "n1", "claimName": "c", "placedAt": timestamp(NOW - 300), "deviceCount": 1}
SEAT = [NODE, SLICE, allocated("c", "n1", "gpu-1")]


def test_workloads_that_take_turns_are_one_placement_each_on_one_gpu():
    pairs = [obj for name in "ab" for obj in (workload(name, gpuUUIDs=["GPU-1"], **PLACED), worker(name, "c"))]
    fleet = fleet_of(*SEAT, *pairs)
    assert counts(fleet) == {POOL: (4, 1, 3, 0)}
    assert [(p.workload, p.runs, p.gpus, p.identity_source, p.placed_at) for p in fleet.placements()] == [
        (f"Workload/{name}", (f"run-{name}",), ("GPU-1",), "workload", NOW - 300) for name in "ab"
    ]


def test_an_older_scheduler_is_resolved_through_the_claim_and_lora_runs_are_unknown():
    (found,) = fleet_of(*SEAT, workload("a", "lora", nodeName="n1", claimName="c"), worker("a", "c")).placements()
    assert (found.gpus, found.identity_source, found.runs) == (("GPU-1",), "claim", ())


def test_a_workload_holds_before_its_pod_exists_and_not_after_its_release():
    assert counts(fleet_of(NODE, SLICE, workload("a", gpuUUIDs=["GPU-1"], **PLACED))) == {POOL: (4, 1, 3, 0)}
    released = workload("a", gpuUUIDs=["GPU-1"], releasedAt=timestamp(NOW - 10), **PLACED)
    assert counts(fleet_of(NODE, SLICE, released, workload("new"))) == {POOL: (4, 0, 4, 0)}


def test_a_claim_is_on_its_devices_node_whatever_the_hostname_label_says():
    held = allocated("c", "n1", "gpu-0")
    by_label = [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["short-name"]}]
    held["status"]["allocation"]["nodeSelector"] = {"nodeSelectorTerms": [{"matchExpressions": by_label}]}
    for pods in ([], [claimant("a", "c", "n1")]):
        fleet = fleet_of(NODE, SLICE, held, *pods)
        assert counts(fleet) == {POOL: (4, 1, 3, 0)}
        assert [placement.node for placement in fleet.placements()] == ["n1"]


@pytest.mark.parametrize(("driver", "unavailable"), [(DRIVER, 0), (None, 0), ("network.example.com", 8)])
def test_a_pod_that_claims_no_gpu_makes_no_taint_routine(driver, unavailable):
    nodes = node("a", taints=[taint("team")]), node("b"), NODE, SLICE
    user = claimant("p", "c", "n1", tolerations=[{"key": "team", "operator": "Exists"}])
    claims = [allocated("c", "n1", "gpu-0", driver=driver)] if driver else []
    assert counts(fleet_of(*nodes, user, *claims))["H100"][3] == unavailable
