# A dedicated, tainted pool
# The toleration lets the pods in, and the selector keeps them there.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: batch
spec:
  replicas: 2
  selector:
    matchLabels: {app: batch}
  template:
    metadata:
      labels: {app: batch}
    spec:
      schedulerName: tessera
      containers:
        - name: batch
          image: registry.k8s.io/pause:3.10
          resources:
            requests: {cpu: 500m, memory: 512Mi}
      nodeSelector: {pool: batch}
      tolerations:
        - {key: dedicated, value: batch, effect: NoSchedule}
