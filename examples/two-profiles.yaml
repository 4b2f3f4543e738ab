# Pods that name `tessera` are spread, and pods that name `tessera-pack` are packed.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: tessera
  - schedulerName: tessera-pack
    plugins:
      score:
        enabled:
          - {name: NodeResourcesFit, weight: 5}
        disabled:
          - {name: NodeResourcesBalancedAllocation}
    pluginConfig:
      - name: NodeResourcesFit
        args:
          scoringStrategy: {type: MostAllocated}
