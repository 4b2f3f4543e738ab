# Enough of scheduler-plugins' PodGroup for Tessera. Skip it if the cluster has the real one.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.scheduling.x-k8s.io
  annotations:
    api-approved.kubernetes.io: unapproved, a subset of kubernetes-sigs/scheduler-plugins
spec:
  group: scheduling.x-k8s.io
  scope: Namespaced
  names: {kind: PodGroup, plural: podgroups, singular: podgroup}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                minMember: {type: integer, minimum: 1}
                scheduleTimeoutSeconds: {type: integer}
                minResources:
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    pattern: ^[0-9]+(\.[0-9]+)?([KMGTPE]i|[mkMGTPE]|[eE][0-9]+)?$
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
