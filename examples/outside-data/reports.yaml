apiVersion: apps/v1
kind: Deployment
metadata: {name: reports}
spec:
  replicas: 4
  selector:
    matchLabels: {app: reports}
  template:
    metadata:
      labels: {app: reports, deferrable: "true"}
    spec:
      containers:
        - name: main
          image: reports:1
          resources:
            requests: {cpu: "1", memory: 1Gi}
