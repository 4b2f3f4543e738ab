# A stock kube-scheduler named tessera-extender, with Tessera as its sidecar. It does not need base/.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - rbac.yaml
  - deployment.yaml
  - disruption-budget.yaml
# kube-scheduler must be of the cluster's release. Set this to the server version that
# `kubectl version` prints, without a vendor's suffix, and again after each upgrade.
images:
  - name: registry.k8s.io/kube-scheduler
    newTag: v1.34.3
components:
  - ../../components/plugins
configMapGenerator:
  - name: tessera-extender-config
    namespace: kube-system
    files: [kube-scheduler.yaml]
