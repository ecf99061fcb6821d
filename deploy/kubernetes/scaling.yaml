# One worker for each 24 jobs that are ready or running. The queues alone would not do: they are empty whenever the
# workers keep up, however busy those are.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: worker
spec:
  scaleTargetRef: {name: worker}
  minReplicaCount: 1  # never 0: workers also wake delayed jobs, take over lost ones and enforce retention
  maxReplicaCount: 20
  advanced:
    scalingModifiers:
      formula: pilot + copilot + navigator + running
      target: "24"
      metricType: AverageValue
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown:
          stabilizationWindowSeconds: 300
          policies:
            - {type: Pods, value: 1, periodSeconds: 60}
  triggers:
    - name: running
      type: metrics-api
      authenticationRef: {name: server}
      metadata:
        <<: &metrics
          url: http://server.airwing.svc:8000/metrics
          format: prometheus
          authMode: bearer
          targetValue: "24"
        valueLocation: airwing_jobs_running
    - name: pilot
      type: metrics-api
      authenticationRef: {name: server}
      metadata:
        <<: *metrics
        valueLocation: airwing_queue_depth{mode="pilot"}
    - name: copilot
      type: metrics-api
      authenticationRef: {name: server}
      metadata:
        <<: *metrics
        valueLocation: airwing_queue_depth{mode="copilot"}
    - name: navigator
      type: metrics-api
      authenticationRef: {name: server}
      metadata:
        <<: *metrics
        valueLocation: airwing_queue_depth{mode="navigator"}
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: server
spec:
  secretTargetRef:
    - {parameter: token, name: airwing, key: SCALER_TOKEN}
