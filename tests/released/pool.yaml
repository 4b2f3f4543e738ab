apiVersion: v1
kind: Node
metadata: {name: huge-nodes}
status: {allocatable: {cpu: "24", memory: 64Gi, pods: "110"}}
