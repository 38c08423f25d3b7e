{{- if .Values.serviceMonitor.enabled }}
{{- $own := dict "port" "http" "interval" .Values.serviceMonitor.interval "honorLabels" true }}
{{- $_ := set $own "scheme" (ternary "http" "https" (eq .Values.web.tls "off")) }}
{{- /* A pod keeps its name across restarts, but not its address. */}}
{{- $instance := dict "sourceLabels" (list "__meta_kubernetes_pod_name") "targetLabel" "instance" "action" "replace" }}
{{- $job := dict "replacement" .Values.job "targetLabel" "job" "action" "replace" }}
{{- $_ := set $own "relabelings" (concat (list $instance $job) (.Values.serviceMonitor.endpoint.relabelings | default list)) -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "mcpwatch.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ merge dict .Values.serviceMonitor.labels (include "mcpwatch.labels" . | fromYaml) | toJson }}
spec:
  selector:
    matchLabels:
      {{- include "mcpwatch.selector" . | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - {{ merge $own .Values.serviceMonitor.endpoint | toJson }}
{{- end }}
