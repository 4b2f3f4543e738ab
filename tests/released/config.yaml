apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - plugins:
      score:
        enabled: [{name: warm, weight: 5}]
    pluginConfig:
      - {name: tight, args: {cpu_share: 0.9}}
