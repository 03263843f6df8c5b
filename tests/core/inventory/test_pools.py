"""Pool keys, and their reconciliation across nodes."""

import pytest

from poolwatch.core.model.rules import Rules
from tests.core.builders import SHAPE, counts, members
from tests.support.objects import fleet_of, node, pod, resource_slice

GKE = "cloud.google.com/gke-accelerator"
BOX = {SHAPE: "box"}


@pytest.mark.parametrize(
    ("product", "labels", "key"),
    [
        ("H100", {GKE: "nvidia-h100"} | BOX, "H100"),
        (None, {GKE: "nvidia-h100"} | BOX, "nvidia-h100"),
        (None, {"karpenter.k8s.aws/instance-gpu-name": "t4"} | BOX, "t4"),
        (None, {"kubernetes.azure.com/accelerator": "nvidia"} | BOX, "box"),
        (None, {"beta.kubernetes.io/instance-type": "old"} | BOX, "box"),
        (None, {"beta.kubernetes.io/instance-type": "old"}, "old"),
        (None, {SHAPE: "k3s", "beta.kubernetes.io/instance-type": "old"}, "old"),
        (None, {SHAPE: "k3s"}, "nvidia.com/gpu"),
        (None, {SHAPE: "n1-standard-8"}, "nvidia.com/gpu"),
        (None, {}, "nvidia.com/gpu"),
    ],
)
def test_the_key_is_the_best_evidence_that_the_node_has(product, labels, key):
    assert members(fleet_of(node("n1", product=product, labels=labels))) == {key: ["n1"]}


def test_a_partial_label_rollout_splits_nothing():
    fleet = fleet_of(node("n1", labels=BOX), node("n2", product=None, labels=BOX), node("n3", 7, None, labels=BOX))
    assert members(fleet) == {"H100": ["n1", "n2", "n3"]}
    assert fleet.pools[0].adopted == ("n2", "n3")
    assert fleet.nodes["n2"].offers[0].supply.unlabelled_as == "box"


def test_labelled_nodes_that_disagree_adopt_nobody():
    fleet = fleet_of(node("n1", labels=BOX), node("n2", product="A100", labels=BOX), node("n3", 8, None, labels=BOX))
    assert members(fleet) == {"H100": ["n1"], "A100": ["n2"], "box": ["n3"]}


@pytest.mark.parametrize(
    ("known", "unknown", "gpus"),
    [
        ({GKE: "nvidia-h100"}, {GKE: "nvidia-l4"}, 8),
        ({}, {GKE: "nvidia-l4"}, 8),
        ({"nvidia.com/gpu.memory": "81559"}, {"nvidia.com/gpu.memory": "23028"}, 8),
        ({}, {}, 32),
        ({"nvidia.com/gpu.device-id": "2330"}, {"nvidia.com/gpu.device-id": "20b2"}, 8),
        ({SHAPE: "", GKE: "nvidia-h100"}, {SHAPE: "", GKE: "nvidia-h100"}, 8),
        ({SHAPE: "k3s"}, {SHAPE: "k3s"}, 8),
        ({SHAPE: "n1-highmem-8"}, {SHAPE: "n1-highmem-8"}, 8),
    ],
)
def test_no_node_is_adopted_against_evidence_or_without_any(known, unknown, gpus):
    fleet = fleet_of(node("n1", labels=BOX | known), node("n2", gpus, None, labels=BOX | unknown))
    assert members(fleet)["H100"] == ["n1"]


def test_a_cloud_label_that_agrees_does_not_stop_adoption():
    fleet = fleet_of(node("n1", labels=BOX), node("n2", product=None, labels=BOX | {GKE: "nvidia-h100-80gb"}))
    assert members(fleet) == {"H100": ["n1", "n2"]}


@pytest.mark.parametrize(
    ("gpus", "known", "unknown"),
    [
        (3, {"nvidia.com/gpu.count": "8"}, {}),
        (8, {"k8s.amazonaws.com/accelerator": "nvidia-h100"}, {"karpenter.k8s.aws/instance-gpu-name": "h100"}),
        (8, {SHAPE: "n1-highmem-8", GKE: "nvidia-h100"}, {SHAPE: "n1-highmem-8", GKE: "nvidia-h100"}),
    ],
)
def test_what_only_looks_like_a_difference_does_not_stop_adoption(gpus, known, unknown):
    fleet = fleet_of(node("n1", gpus, labels=BOX | known), node("n2", 8, None, labels=BOX | unknown))
    assert members(fleet) == {"H100": ["n1", "n2"]}


def test_time_sliced_partitions_are_shares():
    labels = {"nvidia.com/mig-1g.10gb.product": "H100-MIG-1g.10gb-SHARED"}
    assert fleet_of(node("n1", 0, labels=labels, resources={"nvidia.com/mig-1g.10gb": "14"})).pools[0].unit == "share"


def test_a_card_that_is_both_shared_and_listed_in_a_slice_is_one_card():
    shared = node("n1", 0, labels={"nvidia.com/gpu.replicas": "4"}, resources={"nvidia.com/gpu.shared": "8"})
    assert fleet_of(shared, resource_slice("n1", ["GPU-0", "GPU-1"])).nodes["n1"].host.cards == 2


def test_a_slice_that_names_another_product_keeps_its_node_apart():
    other = node("n2", 0, None, labels=BOX)
    fleet = fleet_of(node("n1", labels=BOX), other, resource_slice("n2", ["GPU-1"], "NVIDIA A10"))
    assert members(fleet) == {"H100": ["n1"], "NVIDIA-A10/dra": ["n2"]}


def amd(name, labels, resource="amd.com/gpu"):
    return node(name, 0, None, labels=labels, resources={resource: "8"})


def test_vendors_never_share_a_pool():
    assert members(fleet_of(node("n1", labels=BOX), amd("n2", BOX))) == {"H100": ["n1"], "box": ["n2"]}
    clash = fleet_of(node("n1", product=None, labels=BOX), amd("n2", BOX))
    assert members(clash) == {"box@nvidia.com": ["n1"], "box@amd.com": ["n2"]}


def test_amd_cards_and_partitions_are_apart():
    named = {"amd.com/gpu.product-name": "MI300X"}
    fleet = fleet_of(amd("n1", named), amd("n2", named, "amd.com/cpx_nps4"), pod("p", 3, "n1", resource="amd.com/gpu"))
    assert counts(fleet) == {"MI300X": (8, 3, 5, 0), "MI300X/cpx_nps4": (8, 0, 8, 0)}
    assert [pool.unit for pool in fleet.pools] == ["gpu", "slice"]


def test_another_resource_is_a_gpu_only_by_setting():
    objects = [amd("n1", {}, "example.test/npu"), pod("p", 3, "n1", resource="example.test/npu")]
    assert counts(fleet_of(*objects)) == {}
    assert counts(fleet_of(*objects, rules=Rules(gpu_resources=("example.test/npu",)))) == {
        "example.test/npu": (8, 3, 5, 0)
    }


@pytest.mark.parametrize(
    ("product", "labels", "name", "unit", "cards"),
    [
        ("T4-SHARED", {"nvidia.com/gpu.count": "2", "nvidia.com/gpu.replicas": "4"}, "T4-SHARED", "share", 2),
        ("H100-MIG-1g.12gb", {"nvidia.com/gpu.count": "8"}, "H100-MIG-1g.12gb", "slice", None),
        ("H100", {"nvidia.com/gpu.count": "8", "nvidia.com/gpu.replicas": "0"}, "H100", "gpu", 8),
        ("H100", {"nvidia.com/gpu.count": "many", "nvidia.com/gpu.replicas": "-1"}, "H100", "gpu", 8),
        (None, {GKE: "a100", "cloud.google.com/gke-gpu-partition-size": "1g.5gb"}, "a100/mig-1g.5gb", "slice", None),
        (
            None,
            {
                GKE: "t4",
                "cloud.google.com/gke-gpu-sharing-strategy": "time-sharing",
                "cloud.google.com/gke-max-shared-clients-per-gpu": "4",
            },
            "t4/gpu.shared",
            "share",
            2,
        ),
    ],
)
def test_labels_tell_what_one_plain_gpu_resource_stands_for(product, labels, name, unit, cards):
    fleet = fleet_of(node("n1", 8, product, labels=labels))
    assert (fleet.pools[0].name, fleet.pools[0].unit, fleet.nodes["n1"].host.cards) == (name, unit, cards)


def test_a_resource_with_none_of_it_makes_no_pool():
    assert counts(fleet_of(node("n1", 0, resources={"nvidia.com/gpu": "0", "nvidia.com/mig-3g.40gb": "2"}))) == {
        "H100/mig-3g.40gb": (2, 0, 2, 0)
    }
