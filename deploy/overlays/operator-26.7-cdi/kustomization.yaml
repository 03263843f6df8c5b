# For the GPU Operator from 26.7, unless its NRI plugin is on.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base]
components:
  - ../../components/runtime-class
  - ../../components/operator
  - ../../components/operator-26.7
