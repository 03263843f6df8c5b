# For nodes whose default container runtime is NVIDIA's. The base needs no change there.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base]
