groups:
  - name: penstock
    rules:
      - alert: PenstockCertificateExpiring
        # cert-manager renews 30 days ahead, so renewal has been failing for over two weeks.
        expr: min(penstock_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: penstock's serving certificate expires within 14 days.
          description: Run `penstock doctor`. Once it expires, cache workloads cannot be changed.
      - alert: PenstockWebhookErrors
        expr: sum(rate(penstock_admission_errors_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: penstock keeps answering reviews with errors.
          description: Its log gives the cause. A 503 is a failed read from the API server.
      - alert: PenstockWebhookCallsFailing
        # From the API server, so it also fires when penstock is down or not trusted.
        expr: sum(rate(apiserver_admission_webhook_rejection_count{name=~".+[.]penstock[.]dev",error_type="calling_webhook_error"}[5m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The API server refuses requests because it cannot call penstock.
          description: Run `penstock doctor`.
      - alert: PenstockWatchStale
        expr: max by (watch) (penstock_watch_staleness_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: penstock has not heard about {{ $labels.watch }} for five minutes.
          description: It answers from a stale cache and repairs nothing. Its log gives the cause.
      - alert: PenstockDriftLasting
        expr: max by (target) (penstock_drifted_objects) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Some {{ $labels.target }} objects have differed from their desired state for an hour.
          description: Run `penstock drift`, and read the objects' Events.
      - alert: PenstockRepairHeld
        expr: max by (target) (penstock_held_objects) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: penstock has stopped repairing a {{ $labels.target }} after three attempts.
          description: Its RepairHeld Event says why. Fix that, then remove its penstock.dev/repair annotation.
      - alert: PenstockCacheNeedsEdit
        expr: max(penstock_stale_objects{target="workload"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: A cache has a fault that penstock cannot repair.
          description: Run `penstock drift`, or read the workload's RepairSkipped Event.
      - alert: PenstockClassStopped
        expr: max(penstock_stopped_classes) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A class's values took a cache down, and go to no other.
          description: The class's ClassStopped Event names the cache, and the command that lifts the stop.
      - alert: PenstockCacheOutOfMemory
        expr: sum by (kind) (increase(penstock_oom_kills_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A pod of a {{ $labels.kind }} was OOM-killed.
          description: The runtime's CacheOutOfMemory Event gives the limit and the tiers. `penstock caches` shows the headroom.
      - alert: PenstockPodsWaitingTooLong
        expr: sum(penstock_waiting_pods{state="overdue"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Some pods are still gated after affinity.waitTimeout.
          description: Their WaitTimedOut or ReleaseRefused Events say why. `penstock explain` says more about one pod.
      - alert: PenstockWorkloadsWaitingTooLong
        expr: sum(penstock_waiting_workloads{state="overdue"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Some of Kueue's Workloads are still inactive after affinity.waitTimeout.
          description: Their WaitTimedOut or ReleaseRefused Events say why. `penstock explain` says more about one job.
      - alert: PenstockWorkloadsHoldQuotaInVain
        expr: sum(penstock_waiting_workloads{state="unschedulable"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Some of Kueue's Workloads hold quota while their pods cannot reach the cache that they require.
          description: Their CacheUnreachable Events say why.
      - alert: PenstockCacheDown
        expr: sum(penstock_caches_down) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A cache is down while pods use it.
          description: Run `penstock caches`, or read the Dataset's CacheDown Event.
      - alert: PenstockMountDead
        expr: sum(penstock_dead_mounts) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Some running pods have lost their mount of a dataset.
          description: Each has a MountDead Event. Only a new pod gets a new mount.
