apiVersion: v1
kind: Service
metadata:
  generateName: web-
spec:
  selector: {app: web}
  ports: [{port: 80}]
