# mcpwatch alone, for any cluster. The folder above adds what needs the Prometheus Operator.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - statefulset.yaml
  - service.yaml

labels:
  - pairs:
      app.kubernetes.io/name: mcpwatch

# No image is published: build one from the Dockerfile, push it, and name it here.
images:
  - name: mcpwatch
    newName: registry.example.org/mcpwatch
    newTag: 0.1.0

configMapGenerator:
  - name: mcpwatch
    files: [config.yaml]
    options:
      # The daemon reloads an edit by itself, and keeps running if the edit is bad.
      disableNameSuffixHash: true
