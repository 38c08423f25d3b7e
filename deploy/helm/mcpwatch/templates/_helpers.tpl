{{/* Short enough to leave room for a pod's index and its revision hash. */}}
{{- define "mcpwatch.name" -}}
{{- ternary .Release.Name (printf "%s-mcpwatch" .Release.Name) (contains "mcpwatch" .Release.Name) | trunc 45 | trimSuffix "-" -}}
{{- end }}

{{- define "mcpwatch.selector" -}}
app.kubernetes.io/name: mcpwatch
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "mcpwatch.labels" -}}
{{ include "mcpwatch.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "mcpwatch.metadata" -}}
name: {{ include "mcpwatch.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "mcpwatch.labels" . | nindent 2 }}
{{- end }}

{{- define "mcpwatch.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (ternary (include "mcpwatch.name" .) "default" .Values.serviceAccount.create) -}}
{{- end }}

{{/* The kubelet has no client certificate, so with mutual TLS the image's own health check asks. */}}
{{- define "mcpwatch.probe" -}}
{{- if eq .tls "mutual" -}}
exec:
  command: [python, -m, mcpwatch.healthcheck]
{{- else -}}
httpGet: {path: {{ .path }}, port: http, scheme: {{ ternary "HTTPS" "HTTP" (eq .tls "on") }}}
{{- end }}
timeoutSeconds: 10
{{- end }}
