{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "mcpwatch.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "mcpwatch.selector" . | nindent 6 }}
  policyTypes: [Ingress{{ if .Values.networkPolicy.egress }}, Egress{{ end }}]
  ingress:
    - from: {{ .Values.networkPolicy.from | default (list (dict "podSelector" dict)) | toJson }}
      ports: [{port: http, protocol: TCP}]
  {{- with .Values.networkPolicy.egress }}
  egress: {{ toJson . }}
  {{- end }}
{{- end }}
