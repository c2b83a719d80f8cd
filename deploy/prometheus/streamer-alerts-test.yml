# promtool test rules streamer-alerts-test.yml
# Each case lists every alert that fires, so the instance "good" and the other rules must not fire.
rule_files:
  - streamer-alerts.yml

tests:
  - name: a host that is down, not one that restarts or another job
    interval: 1m
    input_series:
      - {series: 'up{instance="bad", job="streamer"}', values: 0x10}
      - {series: 'up{instance="good", job="streamer"}', values: 1 0 0 1x7}
      - {series: 'up{instance="other", job="node"}', values: 0x10}
    promql_expr_test:
      - expr: &firing count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{alertname="StreamerDown", instance="bad"}', value: 1}]

  - name: a restart loop, not one restart
    interval: 1m
    input_series:
      - {series: 'streamer_process_start_time_seconds{instance="bad"}', values: 0+60x10}
      - {series: 'streamer_process_start_time_seconds{instance="good"}', values: 0x4 300x5}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: [{labels: '{alertname="StreamerRestarting", instance="bad"}', value: 1}]

  - name: no broker is not also a refused subscription
    interval: 1m
    input_series:
      - {series: 'streamer_mqtt_connected{instance="bad"}', values: 0x10}
      - {series: 'streamer_mqtt_connected{instance="good"}', values: 1x10}
      - {series: 'streamer_mqtt_subscribed{instance="bad"}', values: 0x10}
      - {series: 'streamer_mqtt_subscribed{instance="good"}', values: 1x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples: [{labels: '{alertname="StreamerBrokerUnreachable", instance="bad"}', value: 1}]

  - name: a refused subscription
    interval: 1m
    input_series:
      - {series: 'streamer_mqtt_connected{instance="bad"}', values: 1x10}
      - {series: 'streamer_mqtt_connected{instance="good"}', values: 1x10}
      - {series: 'streamer_mqtt_subscribed{instance="bad"}', values: 0x10}
      - {series: 'streamer_mqtt_subscribed{instance="good"}', values: 1x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples: [{labels: '{alertname="StreamerSubscriptionRefused", instance="bad"}', value: 1}]

  - name: a broker that grants only QoS 0
    interval: 1m
    input_series:
      - {series: 'streamer_mqtt_limited{instance="bad"}', values: 1x10}
      - {series: 'streamer_mqtt_limited{instance="good"}', values: 0x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples: [{labels: '{alertname="StreamerBrokerLimited", instance="bad"}', value: 1}]

  - name: two instances with one client id
    interval: 1m
    input_series:
      - {series: 'streamer_mqtt_connections_total{instance="bad"}', values: 1+20x15}
      - {series: 'streamer_mqtt_connections_total{instance="good"}', values: 1x7 2x7}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="StreamerReconnecting", instance="bad"}', value: 1}]

  - name: a reload was rejected
    interval: 1m
    input_series:
      - {series: 'streamer_config_reload_successful{instance="bad"}', values: 0x10}
      - {series: 'streamer_config_reload_successful{instance="good"}', values: 1x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples: [{labels: '{alertname="StreamerReloadFailed", instance="bad"}', value: 1}]

  - name: every stream is stale
    interval: 1m
    input_series:
      - {series: 'streamer_streams{instance="bad", state="ok"}', values: 0x70}
      - {series: 'streamer_streams{instance="bad", state="suspect"}', values: 0x70}
      - {series: 'streamer_streams{instance="bad", state="stale"}', values: 3x70}
      - {series: 'streamer_streams{instance="good", state="ok"}', values: 3x70}
      - {series: 'streamer_streams{instance="good", state="suspect"}', values: 0x70}
      - {series: 'streamer_streams{instance="good", state="stale"}', values: 0x70}
    promql_expr_test:
      - expr: *firing
        eval_time: 40m
        exp_samples: [{labels: '{alertname="StreamerNoData", instance="bad"}', value: 1}]

  - name: no reading received, not an open first slot
    interval: 1m
    input_series:
      - {series: 'streamer_streams{instance="bad", state="ok"}', values: 0x70}
      - {series: 'streamer_streams{instance="bad", state="suspect"}', values: 0x70}
      - {series: 'streamer_streams{instance="bad", state="stale"}', values: 0x70}
      - {series: 'streamer_streams{instance="good", state="ok"}', values: 0x70}
      - {series: 'streamer_streams{instance="good", state="suspect"}', values: 0x70}
      - {series: 'streamer_streams{instance="good", state="stale"}', values: 0x70}
      - {series: 'streamer_readings_total{instance="bad"}', values: 0x70}
      - {series: 'streamer_readings_total{instance="good"}', values: 1+1x70}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="StreamerNoData", instance="bad"}', value: 1}]

  - name: one stream is stale
    interval: 1m
    input_series:
      - {series: 'streamer_streams{instance="bad", state="ok"}', values: 2x70}
      - {series: 'streamer_streams{instance="bad", state="suspect"}', values: 0x70}
      - {series: 'streamer_streams{instance="bad", state="stale"}', values: 1x70}
    promql_expr_test:
      - expr: *firing
        eval_time: 40m
        exp_samples: [{labels: '{alertname="StreamerStreamsStale", instance="bad"}', value: 1}]

  - name: one stream is suspect
    interval: 1m
    input_series:
      - {series: 'streamer_streams{instance="bad", state="ok"}', values: 2x70}
      - {series: 'streamer_streams{instance="bad", state="suspect"}', values: 1x70}
      - {series: 'streamer_streams{instance="bad", state="stale"}', values: 0x70}
    promql_expr_test:
      - expr: *firing
        eval_time: 65m
        exp_samples: [{labels: '{alertname="StreamerStreamsSuspect", instance="bad"}', value: 1}]

  - name: one message in ten is rejected, not one in a hundred
    interval: 1m
    input_series:
      - {series: 'streamer_messages_total{instance="bad"}', values: 0+100x30}
      - {series: 'streamer_messages_total{instance="good"}', values: 0+100x30}
      - {series: 'streamer_bad_messages_total{instance="bad", reason="syntax"}', values: 0+10x30}
      - {series: 'streamer_bad_messages_total{instance="good", reason="syntax"}', values: 0+1x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples: [{labels: '{alertname="StreamerBadMessages", instance="bad"}', value: 1}]

  - name: a gateway's clock is ahead; duplicates are harmless
    interval: 1m
    input_series:
      - {series: 'streamer_readings_total{instance="bad"}', values: 0x40}
      - {series: 'streamer_readings_total{instance="good"}', values: 0+10x40}
      - {series: 'streamer_rejected_readings_total{instance="bad", reason="future"}', values: 0+10x40}
      - {series: 'streamer_rejected_readings_total{instance="good", reason="duplicate"}', values: 0+10x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 40m
        exp_samples: [{labels: '{alertname="StreamerReadingsRejected", instance="bad"}', value: 1}]

  - name: too many assets
    interval: 1m
    input_series:
      - {series: 'streamer_rejected_readings_total{instance="bad", reason="streams"}', values: 0x4 1x5}
      - {series: 'streamer_rejected_readings_total{instance="good", reason="streams"}', values: 0x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: [{labels: '{alertname="StreamerStreamLimit", instance="bad"}', value: 1}]

  - name: a full disk, not one failed commit
    interval: 1m
    input_series:
      - {series: 'streamer_store_writable{instance="bad"}', values: 0x5}
      - {series: 'streamer_store_writable{instance="good"}', values: 1 1 1 1 0 0}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: [{labels: '{alertname="StreamerStoreFailing", instance="bad"}', value: 1}]

  - name: a damaged store
    interval: 1m
    input_series:
      - {series: 'streamer_store_damaged_copies{instance="bad"}', values: 0 1 1}
      - {series: 'streamer_store_damaged_copies{instance="good"}', values: 0x2}
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples: [{labels: '{alertname="StreamerStoreDamaged", instance="bad"}', value: 1}]

  - name: a batch in quarantine
    interval: 1m
    input_series:
      - {series: 'streamer_quarantined_batches_total{instance="bad"}', values: 0 1 1}
      - {series: 'streamer_quarantined_batches_total{instance="good"}', values: 0x2}
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples: [{labels: '{alertname="StreamerBatchQuarantined", instance="bad"}', value: 1}]

  - name: a failed fine-tune, not a rejected one
    interval: 1m
    input_series:
      - {series: 'streamer_training_runs_total{instance="bad", outcome="failed"}', values: 0 1 1}
      - {series: 'streamer_training_runs_total{instance="good", outcome="rejected"}', values: 0 1 1}
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples: [{labels: '{alertname="StreamerTrainingFailed", instance="bad"}', value: 1}]

  - name: skill well below zero, not near zero
    interval: 1m
    input_series:
      - {series: 'streamer_skill{instance="bad", lead="1"}', values: -0.3x370}
      - {series: 'streamer_skill{instance="good", lead="1"}', values: -0.02x370}
    promql_expr_test:
      - expr: *firing
        eval_time: 365m
        exp_samples: [{labels: '{alertname="StreamerSkillLost", instance="bad"}', value: 1}]

  - name: low prediction interval coverage
    interval: 1m
    input_series:
      - {series: 'streamer_band_coverage{instance="bad", lead="1"}', values: 0.5x370}
      - {series: 'streamer_band_coverage{instance="good", lead="1"}', values: 0.75x370}
    promql_expr_test:
      - expr: *firing
        eval_time: 365m
        exp_samples: [{labels: '{alertname="StreamerBandTooNarrow", instance="bad"}', value: 1}]

  - name: a ramp is more likely than not
    interval: 1m
    input_series:
      - {series: 'streamer_ramp_probability{instance="bad"}', values: 0.6x5}
      - {series: 'streamer_ramp_probability{instance="good"}', values: 0.2x5}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: [{labels: '{alertname="StreamerRampLikely", instance="bad"}', value: 1}]

  - name: one forecast in ten is slow
    interval: 1m
    input_series:
      - {series: 'streamer_latency_seconds_bucket{instance="bad", le="1.0"}', values: 0+90x40}
      - {series: 'streamer_latency_seconds_bucket{instance="good", le="1.0"}', values: 0+100x40}
      - {series: 'streamer_latency_seconds_bucket{instance="bad", le="5.0"}', values: 0+100x40}
      - {series: 'streamer_latency_seconds_bucket{instance="good", le="5.0"}', values: 0+100x40}
      - {series: 'streamer_latency_seconds_bucket{instance="bad", le="+Inf"}', values: 0+100x40}
      - {series: 'streamer_latency_seconds_bucket{instance="good", le="+Inf"}', values: 0+100x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 40m
        exp_samples: [{labels: '{alertname="StreamerSlow", instance="bad"}', value: 1}]

  - name: memory near the unit's limit
    interval: 1m
    input_series:
      - {series: 'streamer_process_resident_memory_bytes{instance="bad"}', values: 1700000000x20}
      - {series: 'streamer_process_resident_memory_bytes{instance="good"}', values: 500000000x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="StreamerMemoryHigh", instance="bad"}', value: 1}]

  - name: sensor fault, ignored advice and a second instance
    interval: 1m
    input_series:
      - {series: 'streamer_advice_withdrawn{instance="bad", cause="heading_fault"}', values: 1x130}
      - {series: 'streamer_advice_withdrawn{instance="good", cause="cut_out"}', values: 1x130}
      - {series: 'streamer_advice_fallback{instance="fallback"}', values: 1x130}
      - {series: 'streamer_advice_ignored{instance="bad"}', values: 1x130}
      - {series: 'streamer_advice_ignored{instance="good"}', values: 0x100 1x30}
      - {series: 'streamer_advice_conflicts{instance="bad"}', values: 1x130}
      - {series: 'streamer_advice_conflicts{instance="good"}', values: 0x130}
    promql_expr_test:
      - expr: *firing
        eval_time: 125m
        exp_samples:
          - {labels: '{alertname="StreamerAdviceSensorFault", instance="bad"}', value: 1}
          - {labels: '{alertname="StreamerAdviceSensorFault", instance="fallback"}', value: 1}
          - {labels: '{alertname="StreamerAdviceIgnored", instance="bad"}', value: 1}
          - {labels: '{alertname="StreamerAdviceConflict", instance="bad"}', value: 1}

  - name: power above rated_kw, and a change of datum
    interval: 1m
    input_series:
      - {series: 'streamer_flagged_streams{instance="bad", flag="over_rated"}', values: 1x10}
      - {series: 'streamer_flagged_streams{instance="bad", flag="shifted"}', values: 1x10}
      - {series: 'streamer_flagged_streams{instance="good", flag="shifted"}', values: 0x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="StreamerOverRated", instance="bad"}', value: 1}
          - {labels: '{alertname="StreamerSensorShifted", instance="bad"}', value: 1}

  - name: weather runs stop, and a member of a site is absent
    interval: 1m
    input_series:
      - {series: 'streamer_flagged_streams{instance="bad", flag="no_weather"}', values: 1x200}
      - {series: 'streamer_flagged_streams{instance="bad", flag="partial"}', values: 1x200}
      - {series: 'streamer_flagged_streams{instance="good", flag="no_weather"}', values: 0x140 1x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 200m
        exp_samples:
          - {labels: '{alertname="StreamerTotalPartial", instance="bad"}', value: 1}
          - {labels: '{alertname="StreamerWeatherMissing", instance="bad"}', value: 1}
