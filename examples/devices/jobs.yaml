# Two pods of one GPU, and then one of four.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: small}
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: gpu.example.com
            count: 1
            selectors:
              - cel:
                  expression: device.capacity["gpu.example.com"].memory.isGreaterThan(quantity("40Gi"))
---
apiVersion: batch/v1
kind: Job
metadata: {name: small}
spec:
  parallelism: 2
  template:
    spec:
      schedulerName: tessera
      restartPolicy: Never
      resourceClaims: [{name: gpu, resourceClaimTemplateName: small}]
      containers:
        - name: main
          image: registry.k8s.io/pause:3.10
          resources: {requests: {cpu: "1"}, claims: [{name: gpu}]}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: large}
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: gpu.example.com
            count: 4
            selectors:
              - cel:
                  expression: device.capacity["gpu.example.com"].memory.isGreaterThan(quantity("40Gi"))
---
apiVersion: batch/v1
kind: Job
metadata: {name: large}
spec:
  parallelism: 1
  template:
    spec:
      schedulerName: tessera
      restartPolicy: Never
      resourceClaims: [{name: gpu, resourceClaimTemplateName: large}]
      containers:
        - name: main
          image: registry.k8s.io/pause:3.10
          resources: {requests: {cpu: "1"}, claims: [{name: gpu}]}
