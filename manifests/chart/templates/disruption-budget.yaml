apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tessera
  namespace: {{ .Release.Namespace | quote }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: tessera}
