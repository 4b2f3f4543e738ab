{{- if .Values.monitoring.enabled }}
{{- $labels := merge (dict "app.kubernetes.io/name" "tessera") .Values.monitoring.labels }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: tessera
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson $labels }}
spec:
  # job="tessera" keeps the scheduler_* series apart from the default scheduler's.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {app.kubernetes.io/name: tessera}
  endpoints:
    - {port: metrics, path: /metrics, interval: 15s}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: tessera
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson $labels }}
spec:
  {{- (.Files.Get "files/prometheus-rule.yaml" | fromYaml).spec | toYaml | nindent 2 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: tessera-dashboard
  namespace: {{ .Release.Namespace | quote }}
  # The label that the dashboard sidecar of Grafana's Helm chart looks for.
  labels: {grafana_dashboard: "1"}
data:
  tessera.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
