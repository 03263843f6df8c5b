# Lets everyone who can sign in read the pools' totals that the recorder publishes. See docs/clusters.md.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: poolwatch-pool-reader
  namespace: poolwatch
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [poolwatch-pools], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: poolwatch-pool-reader
  namespace: poolwatch
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: poolwatch-pool-reader}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
