apiVersion: v1
kind: Pod
metadata:
  name: urgent-{{.Index}}-of-{{.Count}}
spec:
  priority: 5
  terminationGracePeriodSeconds: 0
  containers:
  - {name: urgent, image: urgent, resources: {requests: {cpu: 4}}}
