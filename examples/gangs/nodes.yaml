apiVersion: v1
kind: Node
metadata:
  name: a-1
  labels: {kubernetes.io/hostname: a-1, topology.kubernetes.io/zone: a}
status: {capacity: {cpu: "4", memory: 64Gi, pods: "110"}}
---
apiVersion: v1
kind: Node
metadata:
  name: a-2
  labels: {kubernetes.io/hostname: a-2, topology.kubernetes.io/zone: a}
status: {capacity: {cpu: "4", memory: 64Gi, pods: "110"}}
---
apiVersion: v1
kind: Node
metadata:
  name: b-1
  labels: {kubernetes.io/hostname: b-1, topology.kubernetes.io/zone: b}
status: {capacity: {cpu: "6", memory: 64Gi, pods: "110"}}
