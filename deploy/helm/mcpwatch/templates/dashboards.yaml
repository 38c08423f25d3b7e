{{- if .Values.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "mcpwatch.name" $ }}-{{ base $path | trimSuffix ".json" }}
  namespace: {{ $.Values.dashboards.namespace | default $.Release.Namespace | quote }}
  labels: {{ merge dict $.Values.dashboards.labels (include "mcpwatch.labels" $ | fromYaml) | toJson }}
  annotations: {{ toJson $.Values.dashboards.annotations }}
data:
  mcpwatch-{{ base $path }}: {{ $.Files.Get $path | toJson }}
{{- end }}
{{- end }}
