# Hands workloads to Tessera. It leaves out DaemonSets, whose pods each have one possible node,
# and Jobs, whose templates cannot be changed once they exist.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {group: apps, kind: Deployment|StatefulSet}
    patch: |
      - {op: add, path: /spec/template/spec/schedulerName, value: tessera}
  - target: {group: batch, kind: CronJob}
    patch: |
      - {op: add, path: /spec/jobTemplate/spec/template/spec/schedulerName, value: tessera}
