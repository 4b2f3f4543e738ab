apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: tessera
  namespace: kube-system
  labels: {app.kubernetes.io/name: tessera}
spec:
  groups:
    - name: tessera.records
      rules:
        - record: job_result:tessera_schedule_attempts:rate5m
          expr: sum by (job, result) (rate(scheduler_schedule_attempts_total{job="tessera"}[5m]))
        # A standby queues the same pods, so only the leader's count.
        - record: job_queue:tessera_pending_pods:sum
          expr: |
            sum by (job, queue) (
              scheduler_pending_pods{job="tessera"} and on (job, instance) tessera_leader == 1
            )
        - record: job_rule_class:tessera_decision_duration_seconds:mean5m
          expr: |
            sum by (job, rule_class) (rate(tessera_decision_duration_seconds_sum{job="tessera"}[5m]))
            /
            (sum by (job, rule_class) (rate(tessera_decision_duration_seconds_count{job="tessera"}[5m])) > 0)
        - record: job_rule_class:tessera_decision_duration_seconds:p99_5m
          expr: |
            histogram_quantile(0.99,
              sum by (job, rule_class, le) (rate(tessera_decision_duration_seconds_bucket{job="tessera"}[5m]))
            ) >= 0
        - record: job_plugin_extension_point:tessera_plugin_execution_duration_seconds:mean5m
          expr: |
            sum by (job, plugin, extension_point) (rate(scheduler_plugin_execution_duration_seconds_sum{job="tessera"}[5m]))
            /
            (sum by (job, plugin, extension_point) (rate(scheduler_plugin_execution_duration_seconds_count{job="tessera"}[5m])) > 0)

    - name: tessera.alerts
      rules:
        - alert: TesseraDown
          expr: absent(up{job="tessera"} == 1)
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No replica of Tessera answers Prometheus.
            description: Pods that name Tessera probably stay Pending. Look at its Deployment.
        - alert: TesseraHasNoLeader
          expr: sum by (job) (tessera_leader{job="tessera"}) == 0
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: No replica of Tessera holds the Lease.
            description: Nothing is being bound. /readyz names a missing permission or a broken watch.
        - alert: TesseraHasSeveralLeaders
          expr: sum by (job) (tessera_leader{job="tessera"}) > 1
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: Several replicas of Tessera bind at once.
            description: They can overcommit nodes. Give all of them --leader-elect and the same Lease.
        - alert: TesseraQueueIsStuck
          expr: |
            job_queue:tessera_pending_pods:sum{queue="active"} > 0
            and on (job) sum by (job) (job_result:tessera_schedule_attempts:rate5m) == 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: Pods wait and Tessera tries none of them.
            description: The leader decides only while every watch is open. Its /readyz says which is not.
        - alert: TesseraAttemptsFail
          expr: |
            sum by (job) (job_result:tessera_schedule_attempts:rate5m{result="error"})
            / sum by (job) (job_result:tessera_schedule_attempts:rate5m) > 0.05
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: More than 5% of Tessera's attempts end in an error.
            description: Binds are refused or a filter fails. The pods' FailedScheduling Events say which.
        - alert: TesseraDecidesSlowly
          expr: job_rule_class:tessera_decision_duration_seconds:p99_5m > 0.1
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Tessera's slowest decisions take more than 100 ms.
            description: The pods are of class {{ $labels.rule_class }}. The dashboard shows each plugin's time.
        - alert: TesseraPodsAreUnschedulable
          expr: job_queue:tessera_pending_pods:sum{queue="unschedulable"} > 0
          for: 30m
          labels: {severity: info}
          annotations:
            summary: Some pods have fitted nowhere for half an hour.
            description: tessera explain POD says why.
        - alert: TesseraRefusesAPolicy
          expr: max by (job, policy) (tessera_policy_refused{job="tessera"}) == 1
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: A SchedulingPolicy is not in force as written.
            description: kubectl get schedulingpolicy {{ $labels.policy }} -o wide says why.
        # The next two counters appear at their first count, which increase() alone would miss.
        - alert: TesseraPluginFails
          expr: |
            sum by (job, plugin) (
              increase(tessera_plugin_errors_total{job="tessera"}[10m]) > 0
              or tessera_plugin_errors_total{job="tessera"} > 0 unless tessera_plugin_errors_total offset 10m
            )
          labels: {severity: warning}
          annotations:
            summary: A plugin of Tessera's fails.
            description: The log has the file and line at which {{ $labels.plugin }} failed.
        - alert: TesseraConflictsWithAnotherScheduler
          expr: |
            sum by (job, rule) (
              increase(tessera_conflicts_total{job="tessera"}[10m]) > 0
              or tessera_conflicts_total{job="tessera"} > 0 unless tessera_conflicts_total offset 10m
            )
          labels: {severity: warning}
          annotations:
            summary: Another scheduler's pod clashes with one of Tessera's.
            description: The clash is {{ $labels.rule }}. SchedulingConflict Events name the pods, and a separate pool prevents it.
        - alert: TesseraDropsEvents
          expr: sum by (job) (rate(tessera_events_dropped_total{job="tessera"}[5m])) > 0
          for: 15m
          labels: {severity: info}
          annotations:
            summary: Tessera cannot write its Events.
            description: Pods are still bound, but kubectl describe does not say why one waits.
