# A Service is at zero most of the time, and comes back as another pod. So each
# rule looks back over several pings, and drops the pod's labels before it takes
# the latest value: the last word of a pod that is gone must not keep an alert firing.
groups:
  - name: epilog
    rules:
      - alert: EpilogSilent
        expr: absent_over_time(epilog_last_sweep_timestamp_seconds[1h])
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: No handler has been scraped for an hour. Check the PingSource, the Broker and the PodMonitor.

      - alert: EpilogSweepOverdue
        expr: time() - max by (namespace, handler) (max_over_time(epilog_last_sweep_timestamp_seconds[1d])) > 3600
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.handler }} has not completed a sweep for over an hour."

      - alert: EpilogBackingOff
        expr: last_over_time((max by (namespace, handler) (epilog_backoff_failures))[30m:15s]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The cluster keeps failing {{ $labels.handler }}. Its log names the cause."

      - alert: EpilogObjectsRefused
        expr: last_over_time((max by (namespace, handler) (epilog_refused_objects))[30m:15s]) > 0
        for: 2h
        labels: {severity: info}
        annotations:
          summary: "The cluster keeps refusing changes by {{ $labels.handler }} to some objects."

      - alert: EpilogObjectStuck
        expr: time() - (last_over_time((max by (namespace, handler) (epilog_oldest_stuck_timestamp_seconds))[30m:15s]) > 0) > 3600
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.handler }} sees an object that has been stuck for over an hour."

      - alert: EpilogBudgetSpent
        expr: last_over_time((min by (namespace) (epilog_budget_remaining))[30m:15s]) == 0
        labels: {severity: warning}
        annotations:
          summary: epilog has stopped making changes, because its hourly budget is spent or cannot be read.

      - alert: EpilogPaused
        expr: last_over_time((max by (namespace) (epilog_paused))[30m:15s]) > 0
        for: 4h
        labels: {severity: info}
        annotations:
          summary: epilog has been paused for four hours, or cannot read its brakes.
