# Optional: without it, profiles keep their configured scorers. See docs/policy-resource.md.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: schedulingpolicies.tessera.dev
spec:
  group: tessera.dev
  scope: Cluster
  names:
    kind: SchedulingPolicy
    plural: schedulingpolicies
    singular: schedulingpolicy
    shortNames: [schedpol]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Scheduler, type: string, jsonPath: .spec.schedulerName}
        - {name: Generation, type: integer, jsonPath: .metadata.generation}
        - {name: In force, type: integer, jsonPath: .status.inForce.generation}
        - {name: Status, type: string, jsonPath: '.status.conditions[?(@.type=="Accepted")].reason'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - name: Message
          type: string
          priority: 1
          jsonPath: '.status.conditions[?(@.type=="Accepted")].message'
      schema:
        openAPIV3Schema:
          description: Sets the score plugins of one profile of a running Tessera.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [scorers]
              properties:
                schedulerName:
                  description: The profile, as pods name it in spec.schedulerName.
                  type: string
                  default: tessera
                  minLength: 1
                  maxLength: 253
                  x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: cannot change; delete the policy and create it again
                scorers:
                  description: The profile's score plugins. One that is not listed does not score.
                  type: array
                  maxItems: 64
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name]
                    properties:
                      name:
                        description: A built-in plugin, or one that the scheduler has loaded.
                        type: string
                        minLength: 1
                        maxLength: 253
                      weight:
                        description: Multiplies the plugin's score of 0 to 100.
                        type: integer
                        format: int32
                        default: 1
                        minimum: 1
                      args:
                        description: The plugin's arguments, as in pluginConfig.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              default:
                conditions:
                  - type: Accepted
                    status: Unknown
                    reason: Pending
                    message: no scheduler with this schedulerName has seen the policy
                    lastTransitionTime: "1970-01-01T00:00:00Z"
              properties:
                observedGeneration:
                  description: The generation that the conditions describe.
                  type: integer
                  format: int64
                inForce:
                  description: >-
                    What places pods now. A scheduler that starts while the spec is refused
                    takes this instead.
                  type: object
                  required: [generation, scorers]
                  properties:
                    generation: {type: integer, format: int64}
                    scorers:
                      type: array
                      items:
                        type: object
                        required: [name]
                        properties:
                          name: {type: string}
                          weight: {type: integer, format: int32, minimum: 1}
                          args: {type: object, x-kubernetes-preserve-unknown-fields: true}
                conditions:
                  description: Accepted is True while the observed generation is in force.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status, reason, message, lastTransitionTime]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
