# Needs the Secret `airwing`, and KEDA for scaling.yaml: see docs/how-to/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: airwing
resources: [redis.yaml, worker.yaml, server.yaml, scaling.yaml]
images:
  - name: airwing
    newName: registry.example.com/airwing
    newTag: 0.2.0
