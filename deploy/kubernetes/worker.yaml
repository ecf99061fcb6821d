apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  # `replicas` is left to scaling.yaml.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels: {app: airwing-worker}
  template:
    metadata:
      labels: {app: airwing-worker}
    spec:
      terminationGracePeriodSeconds: 45  # at least 15 above AIRWING_DRAIN_SECONDS
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
      containers:
        - name: worker
          image: airwing
          args: [worker, --mode, pilot, --mode, copilot, --mode, navigator]
          envFrom:
            - secretRef: {name: airwing}
          env:
            - name: AIRWING_REDIS_URL
              value: redis://:$(REDIS_PASSWORD)@redis:6379/0
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
          # A pod is ready once this passes, so a rollout keeps an old worker until a new one is up.
          startupProbe:
            exec:
              command: [airwing, health]
            periodSeconds: 5
            timeoutSeconds: 10
            failureThreshold: 60
          # A stalled worker has a minute or so to recover.
          livenessProbe:
            exec:
              command: [airwing, health]
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 4
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 2Gi}
