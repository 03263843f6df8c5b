# What `poolwatch apply` needs beyond poolwatch-reader. Both are bound to nobody; docs/plans.md says how to bind them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: poolwatch-applier-nodes
rules:
  # Holds and cordons.
  - {apiGroups: [""], resources: [nodes], verbs: [get, patch]}
---
# Bind this with a RoleBinding, in each namespace whose pods may be moved or seated.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: poolwatch-applier-pods
rules:
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  # `patch` adds the toleration that lets one pod onto a held node. Only the printed kubectl commands need `get`.
  - {apiGroups: [""], resources: [pods], verbs: [get, patch]}
