{{/* The values' configuration, with the one Lease that the role allows and the pool's affinity. */}}
{{- define "tessera.config" -}}
{{- $config := deepCopy .Values.config }}
{{- $election := $config.leaderElection | default dict }}
{{- range $key, $value := dict "leaderElect" true "resourceName" "tessera" "resourceNamespace" .Release.Namespace }}
  {{- if and (hasKey $election $key) (ne (toString (get $election $key)) (toString $value)) }}
    {{- fail (printf "config.leaderElection.%s: must be %v in this chart" $key $value) }}
  {{- end }}
  {{- $_ := set $election $key $value }}
{{- end }}
{{- $_ := set $config "leaderElection" $election }}
{{- if .Values.pool.enabled }}
  {{- $inPool := dict "key" .Values.pool.key "operator" "In" "values" (list .Values.pool.value) }}
  {{- $selector := dict "nodeSelectorTerms" (list (dict "matchExpressions" (list $inPool))) }}
  {{- $args := dict "addedAffinity" (dict "requiredDuringSchedulingIgnoredDuringExecution" $selector) }}
  {{- range $profile := $config.profiles }}
    {{- $others := $profile.pluginConfig | default list }}
    {{- range $others }}
      {{- if eq .name "NodeAffinity" }}
        {{- fail "pool.enabled: config sets the arguments of NodeAffinity, so put the pool in its addedAffinity" }}
      {{- end }}
    {{- end }}
    {{- $_ := set $profile "pluginConfig" (append $others (dict "name" "NodeAffinity" "args" $args)) }}
  {{- end }}
{{- end }}
{{- merge $config (dict "apiVersion" "kubescheduler.config.k8s.io/v1" "kind" "KubeSchedulerConfiguration") | toYaml }}
{{- end }}
