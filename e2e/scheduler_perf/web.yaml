apiVersion: v1
kind: Pod
metadata:
  generateName: web-
  labels:
    app: web
    shard: {{ Mod .Index 2 }}
spec:
  terminationGracePeriodSeconds: 0
  topologySpreadConstraints:
  - {maxSkew: 1, TopologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}}}
  containers:
  - {name: web, image: web, resources: {requests: {cpu: 500m}}}
