{{- if and (ne .Values.web.tls "off") (not .Values.web.secret) }}
{{- fail "web.tls needs web.secret, the Secret with the web configuration and the certificate" }}
{{- end -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "mcpwatch.metadata" . | nindent 2 }}
spec:
  serviceName: {{ include "mcpwatch.name" . }}
  replicas: {{ int .Values.shards }}
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "mcpwatch.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "mcpwatch.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      serviceAccountName: {{ include "mcpwatch.serviceAccount" . }}
      automountServiceAccountToken: {{ or .Values.discovery.enabled (contains "\"type\":\"kubernetes\"" (toJson .Values.config)) }}
      # Kubernetes would otherwise fill the environment with MCPWATCH_ variables about the Service.
      enableServiceLinks: false
      # A login's refresh that has begun gets 20 seconds.
      terminationGracePeriodSeconds: 45
      securityContext: {{ toJson .Values.podSecurityContext }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      imagePullSecrets:
        {{- range .Values.image.pullSecrets }}
        - name: {{ quote . }}
        {{- end }}
      containers:
        - name: mcpwatch
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --shard=auto/{{ int .Values.shards }}
            {{- if .Values.web.secret }}
            - --web.config.file=/etc/mcpwatch-web/web.yaml
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env: {{ toJson .Values.extraEnv }}
          {{- with .Values.secrets.env }}
          envFrom:
            - secretRef: {name: {{ quote . }}}
          {{- end }}
          ports:
            - {name: http, containerPort: 19728}
          startupProbe:
            {{- include "mcpwatch.probe" (dict "tls" .Values.web.tls "path" "/-/healthy") | nindent 12 }}
            periodSeconds: 5
            failureThreshold: 60
          livenessProbe:
            {{- include "mcpwatch.probe" (dict "tls" .Values.web.tls "path" "/-/healthy") | nindent 12 }}
            failureThreshold: 6
          readinessProbe:
            {{- include "mcpwatch.probe" (dict "tls" .Values.web.tls "path" "/-/ready") | nindent 12 }}
          resources: {{ toJson .Values.resources }}
          securityContext: {{ toJson .Values.securityContext }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /etc/mcpwatch, readOnly: true}
            - {name: scratch, mountPath: /tmp, subPath: tmp}
            - {name: scratch, mountPath: /home/mcpwatch, subPath: home}
            {{- if .Values.secrets.files }}
            - {name: secrets, mountPath: /etc/mcpwatch-secrets, readOnly: true}
            {{- end }}
            {{- if .Values.web.secret }}
            - {name: web, mountPath: /etc/mcpwatch-web, readOnly: true}
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ include "mcpwatch.name" . }}}
        - {name: scratch, emptyDir: {}}
        {{- if not .Values.storage.enabled }}
        - {name: data, emptyDir: {}}
        {{- end }}
        {{- with .Values.secrets.files }}
        - name: secrets
          secret: {secretName: {{ quote . }}}
        {{- end }}
        {{- with .Values.web.secret }}
        - name: web
          secret: {secretName: {{ quote . }}}
        {{- end }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
  {{- if .Values.storage.enabled }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote .Values.storage.size }}}
  {{- end }}
