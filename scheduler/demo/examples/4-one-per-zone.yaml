# Four replicas, one per zone, in three zones
# The fourth stays Pending.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: db
spec:
  replicas: 4
  selector:
    matchLabels: {app: db}
  template:
    metadata:
      labels: {app: db}
    spec:
      schedulerName: tessera
      containers:
        - name: db
          image: registry.k8s.io/pause:3.10
          resources:
            requests: {cpu: 500m, memory: 512Mi}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: topology.kubernetes.io/zone
              labelSelector:
                matchLabels: {app: db}
