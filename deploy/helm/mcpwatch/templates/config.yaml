{{- $config := deepCopy .Values.config }}
{{- if and (not .Values.storage.enabled) (regexMatch "\"login\":(true|\\{)" (toJson $config)) }}
{{- fail "a login is lost with each pod unless storage.enabled is true" }}
{{- end }}
{{- if .Values.discovery.enabled }}
{{- $source := merge (pick .Values.discovery "name" "namespaces" "selector") (dict "type" "kubernetes") .Values.discovery.options }}
{{- $_ := set $config "sources" (append ($config.sources | default list) $source) }}
{{- end }}
{{- if .Values.pins }}
{{- $_ := set $config "pins" "pins.json" }}
{{- end }}
{{- if and .Values.ingress.enabled (not $config.external_url) }}
{{- $_ := set $config "external_url" (printf "%s://%s" (ternary "http" "https" (empty .Values.ingress.tlsSecret)) .Values.ingress.host) }}
{{- end -}}
# The daemon reloads an edit by itself, and keeps running if the edit is bad.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "mcpwatch.metadata" . | nindent 2 }}
data:
  config.yaml: |
    {{- toYaml $config | nindent 4 }}
  {{- with .Values.pins }}
  pins.json: {{ toJson . }}
  {{- end }}
