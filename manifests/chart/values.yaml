image:
  # No image is published: build one, and push it where the nodes can pull it.
  repository: tessera
  # Empty means the chart's appVersion.
  tag: ""
  # Empty leaves it to Kubernetes.
  pullPolicy: ""
imagePullSecrets: []

# A KubeSchedulerConfiguration. The chart adds its apiVersion, its kind and the Lease.
config:
  profiles:
    - schedulerName: tessera

# Plugin files by name, without .py: --set-file plugins.tight_pack=examples/tight_pack.py
plugins: {}

# More arguments of `tessera run`, such as --policy=most-allocated.
extraArgs: []

# Keeps the pods that Tessera schedules on the nodes with this label.
pool:
  enabled: false
  key: scheduler
  value: tessera

# The dashboard, the rules and a ServiceMonitor. Needs the Prometheus Operator's CRDs.
monitoring:
  enabled: false
  # For the ServiceMonitor and the PrometheusRule, so that your Prometheus selects them.
  labels: {}

# The rest is about Tessera's own pods.
replicas: 2
# No CPU limit: throttling would delay every pod's decision.
resources:
  requests: {cpu: 250m, memory: 256Mi}
  limits: {memory: 1Gi}
priorityClassName: system-cluster-critical
nodeSelector: {kubernetes.io/os: linux}
tolerations: []
