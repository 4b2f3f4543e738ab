apiVersion: v1
kind: ConfigMap
metadata:
  name: tessera-config
  namespace: {{ .Release.Namespace | quote }}
data:
  config.yaml: |
    {{- include "tessera.config" . | nindent 4 }}
{{- with .Values.plugins }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: tessera-plugins
  namespace: {{ $.Release.Namespace | quote }}
data:
  {{- range $name, $source := . }}
  {{- if not (contains "\n" $source) }}
    {{- fail (printf "plugins.%s: must be a file's contents, as --set-file gives them" $name) }}
  {{- end }}
  {{ $name }}.py: {{ toJson $source }}
  {{- end }}
{{- end }}
