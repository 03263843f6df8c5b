"""The node labels that are known to mark a domain of the network, each with what such a domain is called."""

LEVELS = {
    "nvidia.com/gpu.clique": "NVLink domain",
    "accelerator.topograph.run/domain": "NVLink domain",
    "network.topology.nvidia.com/accelerator": "NVLink domain",
    "network.topology.nvidia.com/leaf": "leaf switch",
    "network.topology.nvidia.com/spine": "spine",
    "network.topology.nvidia.com/core": "core switch",
    **{f"fabric.topograph.run/tier-{tier}": f"tier-{tier} fabric" for tier in range(4)},
    **{f"topology.k8s.aws/network-node-layer-{layer}": f"layer-{layer} network node" for layer in (3, 2, 1)},
    "cloud.google.com/gce-topology-subblock": "sub-block",
    "cloud.google.com/gce-topology-block": "block",
    "topology.kubernetes.io/rack": "rack",
    "topology.kubernetes.io/zone": "zone",
}


def level_name(label: str) -> str:
    return LEVELS.get(label) or label.rpartition("/")[2]


def domain_name(label: str, value: str) -> str:
    return value if value.lower().startswith(level_name(label).lower()) else f"{level_name(label)} {value}"
