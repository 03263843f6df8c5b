# Kustomize reads no file above its own folder, so the manifest lies here, and deploy/agent.yaml links to it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [agent.yaml]
