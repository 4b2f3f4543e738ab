apiVersion: tessera.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: pack, uid: pack, generation: 2}
spec:
  schedulerName: tessera
  scorers:
    - {name: tight, weight: 3, args: {cpuShare: 1}}
    - {name: NodeResourcesFit, args: {scoringStrategy: {type: MostAllocated}}}
status:
  observedGeneration: 1
  inForce: {generation: 1, scorers: [{name: tight}]}
  conditions:
    - type: Accepted
      status: "True"
      reason: InForce
      message: scores the pods of tessera
      lastTransitionTime: "2026-01-01T00:00:00Z"
      observedGeneration: 1
