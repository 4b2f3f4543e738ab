# Two jobs of four pods. Each must be in one zone, and only one zone is large enough.
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata:
  name: train
  annotations: {tessera.dev/topology-key: topology.kubernetes.io/zone}
spec: {minMember: 4}
---
apiVersion: batch/v1
kind: Job
metadata: {name: train}
spec:
  parallelism: 4
  completions: 4
  template:
    metadata:
      labels: {scheduling.x-k8s.io/pod-group: train}
    spec:
      schedulerName: tessera
      restartPolicy: Never
      containers:
        - name: main
          image: registry.k8s.io/pause:3.10
          resources: {requests: {cpu: "2"}}
---
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata:
  name: tune
  annotations: {tessera.dev/topology-key: topology.kubernetes.io/zone}
spec: {minMember: 4}
---
apiVersion: batch/v1
kind: Job
metadata: {name: tune}
spec:
  parallelism: 4
  completions: 4
  template:
    metadata:
      labels: {scheduling.x-k8s.io/pod-group: tune}
    spec:
      schedulerName: tessera
      restartPolicy: Never
      containers:
        - name: main
          image: registry.k8s.io/pause:3.10
          resources: {requests: {cpu: "2"}}
