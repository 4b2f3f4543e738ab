# Headless, because each replica is scraped by itself. Its name becomes Prometheus's job label.
apiVersion: v1
kind: Service
metadata:
  name: tessera
  namespace: {{ .Release.Namespace | quote }}
  labels: {app.kubernetes.io/name: tessera}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: tessera}
  ports:
    - {name: metrics, port: 10251, targetPort: metrics}
