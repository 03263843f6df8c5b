"""Whether a pod can go on a node, as kube-scheduler decides it."""
