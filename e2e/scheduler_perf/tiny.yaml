# A scheduler_perf file that uses every opcode. It is far too small to measure anything.
- name: Tiny
  defaultPodTemplatePath: web.yaml
  schedulerConfigPath: packing.yaml
  labels: [tiny]
  workloadTemplate:
  - opcode: createNodes
    countParam: $nodes
    labelNodePrepareStrategy: {labelKey: zone, labelValues: [east, west]}
  - opcode: createNodes
    count: 1
    nodeTemplatePath: spare-node.yaml
    nodeAllocatableStrategy:
      nodeAllocatable: {example.com/dongle: "1"}
      csiNodeAllocatable: {disk.example.com: {count: 2}}
  - opcode: createNamespaces
    prefix: team
    count: 2
  - opcode: createAny
    namespace: team-0
    templatePath: service.yaml
    count: 2
  - opcode: createPodSets
    namespacePrefix: team
    count: 2
    createPodsOp: {opcode: createPods, countParam: $nodes}
  # Each of these fills a node, so it has to preempt the pods above.
  - opcode: createPods
    namespace: urgent
    podTemplatePath: urgent.yaml
    countParam: $nodes
    collectMetrics: true
  - opcode: churn
    mode: recreate
    number: 1
    intervalMilliseconds: 50
    templatePaths: [spare-node.yaml, service.yaml]
  # These fit only once the urgent pods have gone.
  - opcode: startCollectingMetrics
    namespaces: [namespace-9]
    labelSelector: {app: web}
  - opcode: createPods
    countParam: $waiting
    skipWaitToCompletion: true
  - opcode: barrier
    stageRequirement: Attempted
  - opcode: deletePods
    namespace: urgent
    deletePodsPerSecond: 50
    skipWaitToCompletion: true
  - opcode: sleep
    duration: 200ms
  - opcode: barrier
    namespaces: [namespace-9]
  - opcode: stopCollectingMetrics
  - opcode: deletePods
    namespace: namespace-9
    labelSelector: {app: web}
  - opcode: createPods
    count: 2
    steadyState: true
    durationParam: $steady
  workloads:
  - name: 2Nodes
    featureGates: {SchedulerQueueingHints: false}
    threshold: 100000
    params: {nodes: 2, waiting: 4, steady: 1s}
  - name: 5000Nodes
    labels: [slow]
    params: {nodes: 5000, waiting: 10000, steady: 1m}
