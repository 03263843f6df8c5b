"""What is wrong with a node, a pod or a machine."""
