apiVersion: apps/v1
kind: Deployment
metadata:
  name: tessera-shadow
  namespace: kube-system
  labels: {app.kubernetes.io/name: tessera-shadow}
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: tessera-shadow}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tessera-shadow}
    spec:
      serviceAccountName: tessera-shadow
      nodeSelector: {kubernetes.io/os: linux}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: tessera
          image: tessera:0.2.0
          # It reports every hour and is then restarted: see `kubectl logs --previous`.
          args: [shadow, --duration=3600, --listen=0.0.0.0:10251]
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
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
