apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: mcpwatch
spec:
  serviceName: mcpwatch
  # To shard, raise this together with the number after the slash below.
  replicas: 1
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: mcpwatch
  template:
    metadata:
      labels:
        app.kubernetes.io/name: mcpwatch
    spec:
      automountServiceAccountToken: false
      # Kubernetes would otherwise fill the environment with MCPWATCH_ variables about the Service.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # Otherwise each start would open the stored logins to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: mcpwatch
          image: mcpwatch
          args: [run, --shard, auto/1]
          envFrom:
            - secretRef: {name: mcpwatch, optional: true}
          ports:
            - {name: http, containerPort: 19728}
          startupProbe:
            httpGet: {path: /-/healthy, port: http}
            periodSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /-/healthy, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /-/ready, port: http}
            timeoutSeconds: 10
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /etc/mcpwatch, readOnly: true}
            - {name: scratch, mountPath: /tmp, subPath: tmp}
            - {name: scratch, mountPath: /home/mcpwatch, subPath: home}
      volumes:
        - name: config
          configMap: {name: mcpwatch}
        - name: scratch
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 2Gi}
