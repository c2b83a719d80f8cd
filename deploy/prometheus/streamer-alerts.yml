# docs/metrics.md lists these alerts. To test them: promtool test rules streamer-alerts-test.yml
groups:
  - name: streamer
    rules:
      - alert: StreamerDown
        expr: up{job="streamer"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is not responding to scrapes"
          description: "See systemctl status streamer, and journalctl -u streamer."

      - alert: StreamerRestarting
        expr: changes(streamer_process_start_time_seconds[1h]) > 3
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is restarting repeatedly"
          description: "journalctl -u streamer shows why it stops."

      - alert: StreamerReloadFailed
        expr: streamer_config_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} rejected its new config"
          description: "It runs on the previous one, but may not start again. The log names the key."

      - alert: StreamerBrokerUnreachable
        expr: streamer_mqtt_connected == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is not connected to its broker"
          description: "The log names the cause, such as a refused login or a certificate."

      - alert: StreamerSubscriptionRefused
        expr: streamer_mqtt_subscribed == 0 and streamer_mqtt_connected == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The broker rejected a subscription of {{ $labels.instance }}"
          description: "The log names the topic. Allow it in the broker's access rules."

      - alert: StreamerBrokerLimited
        expr: streamer_mqtt_limited == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The broker of {{ $labels.instance }} weakens a delivery guarantee"
          description: "The log names the limit. Raise it in the broker, or lower mqtt.session_expiry to match it."

      - alert: StreamerReconnecting
        expr: increase(streamer_mqtt_connections_total[15m]) > 10
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is reconnecting to its broker repeatedly"
          description: "Check the network, and that no other instance has the same client id."

      - alert: StreamerNoData
        expr: |
          sum without (state) (streamer_streams{state!="stale"}) == 0
          # Exclude a new group whose first slot is still open.
          unless (sum without (state) (streamer_streams) == 0 and streamer_readings_total > 0)
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "Group {{ $labels.group }} on {{ $labels.instance }} has no live stream"
          description: "Run streamer check. Look at the sensors, their clocks and the broker's ACL."

      - alert: StreamerStreamsStale
        expr: |
          streamer_streams{state="stale"} > 0
          and ignoring (state) sum without (state) (streamer_streams{state!="stale"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} on {{ $labels.instance }} has stale streams"
          description: "The status page lists them first."

      - alert: StreamerStreamsSuspect
        expr: streamer_streams{state="suspect"} > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} on {{ $labels.instance }} has suspect streams"
          description: "They get no advice. The status page shows their flags."

      - alert: StreamerOverRated
        expr: streamer_flagged_streams{flag="over_rated"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Power in group {{ $labels.group }} on {{ $labels.instance }} exceeds rated_kw"
          description: "Forecasts are capped at rated_kw. Correct it, or the unit of power. The log names the asset."

      - alert: StreamerSensorShifted
        expr: streamer_flagged_streams{flag="shifted"} > 0
        labels: {severity: warning}
        annotations:
          summary: "A sensor in group {{ $labels.group }} on {{ $labels.instance }} changed its datum, unit or rating"
          description: "Forecasts follow the new values. Check the sensor, rated_kw and mean_sea_level_m."

      - alert: StreamerWeatherMissing
        expr: streamer_flagged_streams{flag="no_weather"} > 0
        for: 3h
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} on {{ $labels.instance }} forecasts without weather at some leads"
          description: "Check what publishes on weather.topic, and that its runs cover the horizon. The log names the asset."

      - alert: StreamerTotalPartial
        expr: streamer_flagged_streams{flag="partial"} > 0
        for: 3h
        labels: {severity: warning}
        annotations:
          summary: "A site's total in group {{ $labels.group }} on {{ $labels.instance }} lacks a member"
          description: "Restore the member's readings, or retire it. The log names the total."

      - alert: StreamerBadMessages
        expr: |
          sum without (reason) (rate(streamer_bad_messages_total[1h])) / rate(streamer_messages_total[1h]) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} on {{ $labels.instance }} cannot decode its messages"
          description: "Over 5 % of messages are rejected. Run streamer check."

      - alert: StreamerReadingsRejected
        expr: |
          rate(streamer_rejected_readings_total{reason!~"duplicate|late|retained|streams"}[1h])
          > ignoring (reason) group_left 0.2 * rate(streamer_readings_total[1h])
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} on {{ $labels.instance }} rejects readings with reason {{ $labels.reason }}"
          description: "The log shows examples."

      - alert: StreamerStreamLimit
        expr: increase(streamer_rejected_readings_total{reason="streams"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} on {{ $labels.instance }} rejects new assets"
          description: "Raise max_streams, or check that the topic's {asset} is an asset's name."

      - alert: StreamerStoreFailing
        expr: streamer_store_writable == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write its store"
          description: "Readings are not acknowledged until a commit succeeds. Check the free disk space."

      - alert: StreamerStoreDamaged
        expr: streamer_store_damaged_copies > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} replaced a damaged store"
          description: "Check the disk, restore a backup if there is one, and move the damaged copy away."

      - alert: StreamerBatchQuarantined
        expr: increase(streamer_quarantined_batches_total[1d]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} on {{ $labels.instance }} quarantined a batch"
          description: "The batch raised an exception in the engine. The log has the traceback."

      - alert: StreamerTrainingFailed
        expr: increase(streamer_training_runs_total{outcome="failed"}[1d]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} on {{ $labels.instance }} failed to fine-tune"
          description: "The active model is unchanged. The log gives the cause; status -9 is often MemoryMax."

      - alert: StreamerSkillLost
        expr: streamer_skill{lead="1"} < -0.1
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} on {{ $labels.instance }} forecasts {{ $labels.signal }} worse than the reference forecast (persistence, or astronomical tide)"
          description: "Check the sensors. After a fine-tune, see streamer models --rollback."

      - alert: StreamerBandTooNarrow
        expr: streamer_band_coverage{lead="1"} < 0.6
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} on {{ $labels.instance }} has low prediction interval coverage for {{ $labels.signal }}"
          description: "Coverage of the 80 % prediction interval is below 60 %. Check the sensors."

      - alert: StreamerRampLikely
        expr: streamer_ramp_probability >= 0.5
        labels: {severity: warning}
        annotations:
          summary: "The power of {{ $labels.asset }} in group {{ $labels.group }} is likely to ramp {{ $labels.direction }}"
          description: "The field ramp of its forecast message shows when. Arrange reserve, or adjust the traded position."

      - alert: StreamerSlow
        expr: histogram_quantile(0.99, rate(streamer_latency_seconds_bucket[15m])) > 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} on {{ $labels.instance }} has high forecast latency"
          description: "Over 1 % of forecasts take longer than 1 s. Check for other load, or split the fleet between hosts."

      - alert: StreamerMemoryHigh
        expr: streamer_process_resident_memory_bytes > 1.4 * 2^30
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is close to its memory limit"
          description: "Raise the unit's MemoryMax, and this rule's limit with it."

      - alert: StreamerAdviceSensorFault
        expr: streamer_advice_withdrawn{cause=~".*_fault|.*_mismatch"} > 0 or streamer_advice_fallback > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} on {{ $labels.instance }} has a faulty sensor that advice rests on"
          description: "The asset's last advice message names it in cause or fault. Check that sensor; for datum_mismatch, check mean_sea_level_m in the plant file."

      - alert: StreamerAdviceIgnored
        expr: streamer_advice_ignored > 0
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: "Controllers in group {{ $labels.group }} on {{ $labels.instance }} do not follow their advice"
          description: "Their advice has followed = false. Check the client and the drives, or silence this during a trial."

      - alert: StreamerAdviceConflict
        expr: streamer_advice_conflicts > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Another instance advises assets of group {{ $labels.group }} on {{ $labels.instance }}"
          description: "The log names the instance and an asset. Give each asset to one instance."
