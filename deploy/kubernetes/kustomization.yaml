# For a cluster with the Prometheus Operator. Without it, apply the folder base.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - base
  - servicemonitor.yaml
  - prometheusrule.yaml

labels:
  - pairs:
      app.kubernetes.io/name: mcpwatch
      # Add the label that your Prometheus selects monitors and rules by, such as release: kube-prometheus-stack.

# No image is published: build one from the Dockerfile, push it, and name it here.
images:
  - name: registry.example.org/mcpwatch
    newName: registry.example.org/mcpwatch
    newTag: 0.1.0

configMapGenerator:
  - name: mcpwatch
    behavior: replace
    files: [config.yaml]
    options:
      # The daemon reloads an edit by itself, and keeps running if the edit is bad.
      disableNameSuffixHash: true
