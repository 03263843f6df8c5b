# For the GPU Operator before 26.7, with CDI or without, unless its NRI plugin is on.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base]
components:
  - ../../components/runtime-class
  - ../../components/operator
