apiVersion: apps/v1
kind: Deployment
metadata:
  name: tessera-extender
  namespace: kube-system
  labels: {app.kubernetes.io/name: tessera-extender}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: tessera-extender}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tessera-extender}
    spec:
      serviceAccountName: tessera-extender
      priorityClassName: system-cluster-critical
      nodeSelector: {kubernetes.io/os: linux}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {app.kubernetes.io/name: tessera-extender}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        # First, because that is the container to which components/plugins adds the files.
        - name: tessera
          image: tessera:0.2.0
          args:
            - extender
            # Whoever reaches this port can bind pods. On loopback, only this pod does.
            - --listen=127.0.0.1:8888
            # The kubelet cannot reach loopback. This port has no verb.
            - --probe-listen=0.0.0.0:10251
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
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts: []
        - name: kube-scheduler
          # It must match the cluster's release: kustomization.yaml sets the tag.
          image: registry.k8s.io/kube-scheduler:v1.34.3
          command: [kube-scheduler]
          args: [--config=/etc/kube-scheduler/kube-scheduler.yaml]
          ports:
            - {name: https, containerPort: 10259}
          # Before 1.31, kube-scheduler has no /livez or /readyz.
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/kube-scheduler, readOnly: true}
      volumes:
        - name: config
          configMap: {name: tessera-extender-config}
