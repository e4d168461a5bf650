# For `promtool test rules`: each alert is quiet while all is well, and fires once its fault has lasted.
rule_files: [../manifests/chart/files/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: penstock_certificate_expiry_timestamp_seconds, values: 5000000x30 100000x120}
      - {series: 'penstock_admission_errors_total{code="503"}', values: 0x30 1+1x120}
      - series: 'apiserver_admission_webhook_rejection_count{name="cache-workloads.penstock.dev",error_type="calling_webhook_error"}'
        values: 0x30 1+1x120
      - {series: 'penstock_watch_staleness_seconds{watch="datasets"}', values: 20x30 60+60x120}
      - {series: 'penstock_drifted_objects{target="workload"}', values: 1x5 0x24 2x120}
      - {series: 'penstock_held_objects{target="workload"}', values: 0x30 1x120}
      - {series: 'penstock_stale_objects{target="workload"}', values: 0x30 1x120}
      - {series: 'penstock_stale_objects{target="node"}', values: 1x150}
      - {series: penstock_stopped_classes, values: 0x30 1x120}
      - {series: 'penstock_oom_kills_total{kind="AlluxioRuntime"}', values: 0x90 1x60}
      - {series: 'penstock_waiting_pods{state="waiting"}', values: 9x150}
      - {series: 'penstock_waiting_pods{state="overdue"}', values: 0x30 1x120}
      - {series: 'penstock_waiting_workloads{state="patient"}', values: 9x150}
      - {series: 'penstock_waiting_workloads{state="overdue"}', values: 0x30 1x120}
      - {series: 'penstock_waiting_workloads{state="unschedulable"}', values: 0x30 1x120}
      - {series: penstock_caches_down, values: 0x30 1x120}
      - {series: penstock_dead_mounts, values: 0x30 1x120}
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 100m
        exp_samples:
          - {labels: '{alertname="PenstockCertificateExpiring"}', value: 1}
          - {labels: '{alertname="PenstockWorkloadsWaitingTooLong"}', value: 1}
          - {labels: '{alertname="PenstockWebhookErrors"}', value: 1}
          - {labels: '{alertname="PenstockWebhookCallsFailing"}', value: 1}
          - {labels: '{alertname="PenstockWatchStale"}', value: 1}
          - {labels: '{alertname="PenstockDriftLasting"}', value: 1}
          - {labels: '{alertname="PenstockRepairHeld"}', value: 1}
          - {labels: '{alertname="PenstockCacheNeedsEdit"}', value: 1}
          - {labels: '{alertname="PenstockClassStopped"}', value: 1}
          - {labels: '{alertname="PenstockCacheOutOfMemory"}', value: 1}
          - {labels: '{alertname="PenstockPodsWaitingTooLong"}', value: 1}
          - {labels: '{alertname="PenstockWorkloadsHoldQuotaInVain"}', value: 1}
          - {labels: '{alertname="PenstockCacheDown"}', value: 1}
          - {labels: '{alertname="PenstockMountDead"}', value: 1}
