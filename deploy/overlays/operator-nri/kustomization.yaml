# For the GPU Operator before 26.7, with its NRI plugin.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base]
components:
  - ../../components/nri
  - ../../components/operator
