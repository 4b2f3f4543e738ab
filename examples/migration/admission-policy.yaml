# Hands new pods to Tessera in the namespaces that are labelled scheduler=tessera.
# From Kubernetes 1.36, change v1beta1 to v1 in both objects.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: use-tessera
spec:
  # If the policy fails, the pod goes to the default scheduler.
  failurePolicy: Ignore
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
    - name: is-for-the-default-scheduler
      expression: object.spec.schedulerName == "default-scheduler" && !has(object.spec.nodeName)
    - name: is-not-of-a-daemonset
      expression: '!object.metadata.?ownerReferences.orValue([]).exists(o, o.kind == "DaemonSet")'
    # Nothing would start Tessera's own pods.
    - name: is-not-tessera
      expression: '!object.metadata.?labels[?"app.kubernetes.io/name"].orValue("").startsWith("tessera")'
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: '[JSONPatch{op: "add", path: "/spec/schedulerName", value: "tessera"}]'
    # For a pool's taint. Without a pool it has no effect.
    - patchType: JSONPatch
      jsonPatch:
        expression: |
          (has(object.spec.tolerations) ? [] : [JSONPatch{op: "add", path: "/spec/tolerations", value: []}])
          + [JSONPatch{
            op: "add",
            path: "/spec/tolerations/-",
            value: {"key": "scheduler", "value": "tessera", "effect": "NoSchedule"}
          }]
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: use-tessera
spec:
  policyName: use-tessera
  matchResources:
    namespaceSelector:
      matchLabels: {scheduler: tessera}
