apiVersion: apps/v1
kind: Deployment
metadata:
  name: tessera
  namespace: kube-system
  labels: {app.kubernetes.io/name: tessera}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: tessera}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tessera}
    spec:
      serviceAccountName: tessera
      priorityClassName: system-cluster-critical
      # A stop takes up to 10 seconds for binds and 10 for Events.
      terminationGracePeriodSeconds: 30
      nodeSelector: {kubernetes.io/os: linux}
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
          image: tessera:0.2.0
          args:
            - run
            - --config=/etc/tessera/config/config.yaml
            # Here too, so that a configuration that forgets it cannot make both replicas bind.
            - --leader-elect
            - --listen=0.0.0.0:10251
            - --log-format=json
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
          # No CPU limit: throttling would delay every pod's decision.
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/tessera/config, readOnly: true}
      volumes:
        - name: config
          configMap: {name: tessera-config}
