apiVersion: apps/v1
kind: Deployment
metadata:
  name: tessera
  namespace: {{ .Release.Namespace | quote }}
  labels: {app.kubernetes.io/name: tessera}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app.kubernetes.io/name: tessera}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tessera}
      annotations:
        # So that a change rolls the pods.
        checksum/config: {{ include (print .Template.BasePath "/config.yaml") . | sha256sum | quote }}
    spec:
      serviceAccountName: tessera
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      # A stop takes up to 10 seconds for binds and 10 for Events.
      terminationGracePeriodSeconds: 30
      nodeSelector: {{ toJson .Values.nodeSelector }}
      {{- with .Values.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {app.kubernetes.io/name: tessera}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: tessera
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion | toJson | trimAll "\"" }}"
          {{- with .Values.image.pullPolicy }}
          imagePullPolicy: {{ . }}
          {{- end }}
          args:
            - run
            - --config=/etc/tessera/config/config.yaml
            - --leader-elect
            - --listen=0.0.0.0:10251
            - --log-format=json
            {{- range $name, $_ := .Values.plugins }}
            - --plugin=/etc/tessera/plugins/{{ $name }}.py
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 10251}
          startupProbe:
            httpGet: {path: /startupz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/tessera/config, readOnly: true}
            {{- if .Values.plugins }}
            - {name: plugins, mountPath: /etc/tessera/plugins, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: tessera-config}
        {{- if .Values.plugins }}
        - name: plugins
          configMap: {name: tessera-plugins}
        {{- end }}
