apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata: {name: small, labels: {kubernetes.io/hostname: small, topology.kubernetes.io/zone: a}}
    status: {allocatable: {cpu: "4", memory: 8Gi, pods: "110"}}
  - apiVersion: v1
    kind: Node
    metadata: {name: large, labels: {kubernetes.io/hostname: large, topology.kubernetes.io/zone: b}}
    status: {allocatable: {cpu: "16", memory: 32Gi, pods: "110"}}
  - apiVersion: v1
    kind: Node
    metadata: {name: spot, labels: {kubernetes.io/hostname: spot, lifecycle: spot}}
    status: {allocatable: {cpu: "64", memory: 64Gi, pods: "110"}}
  - apiVersion: v1
    kind: Pod
    metadata: {name: reader, labels: {dataset: logs}}
    spec:
      nodeName: small
      containers: [{name: app, image: app, resources: {requests: {cpu: "1"}}}]
  - apiVersion: v1
    kind: Pod
    metadata: {name: huge}
    spec:
      schedulerName: tessera
      containers: [{name: app, image: app, resources: {requests: {cpu: "20"}}}]
  - apiVersion: v1
    kind: Pod
    metadata: {name: web, labels: {dataset: logs}}
    spec:
      schedulerName: tessera
      containers: [{name: app, image: app, resources: {requests: {cpu: "2", memory: 1Gi}}}]
