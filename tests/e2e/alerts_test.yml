# For `promtool test rules`.
rule_files: [../../packaging/gpugauge-alerts.yml]
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - {series: 'gpugauge_state{instance="n1",uuid="lost",state="lost"}', values: 0 1x9}
      - {series: 'gpugauge_state{instance="n1",uuid="blip",state="lost"}', values: 0 0 0 1 0x6}
      - {series: 'gpugauge_state{instance="n1",uuid="dozing",state="asleep"}', values: 1x10}
      - {series: 'gpugauge_driver_up{instance="n1",vendor="NVIDIA"}', values: 0x20}
      - {series: 'gpugauge_driver_up{instance="booting",vendor="NVIDIA"}', values: 0x3 1x17}
    alert_rule_test:
      - alertname: GpuLost
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, instance: n1, uuid: lost, state: lost}
            exp_annotations: {summary: lost on n1 does not answer.}
      - alertname: GpuDriverDown
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, instance: n1, vendor: NVIDIA}
            exp_annotations: {summary: The NVIDIA driver on n1 cannot be used.}

  - interval: 1m
    input_series:
      - series: 'gpugauge_throttled{instance="n1",uuid="hot",reason="thermal"}'
        values: 1 0 1 0 1 0 1 0 1 0 1
      - {series: 'gpugauge_throttled{instance="n1",uuid="hot",reason="hw_thermal"}', values: 0x10}
      - {series: 'gpugauge_throttled{instance="n1",uuid="blip",reason="thermal"}', values: 0x4 1 0x4}
      - {series: 'gpugauge_throttled{instance="n1",uuid="capped",reason="power_cap"}', values: 1x10}
    alert_rule_test:
      - alertname: GpuThermalThrottling
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, uuid: hot}
            exp_annotations: {summary: hot on n1 is slowed by heat.}

  - interval: 1m
    input_series:
      - {series: 'gpugauge_memory_used_bytes{instance="n1",uuid="held"}', values: 8589934592x40}
      - {series: 'gpugauge_utilization_ratio{instance="n1",uuid="held"}', values: 0x40}
      - {series: 'gpugauge_memory_used_bytes{instance="n1",uuid="used"}', values: 8589934592x40}
      - {series: 'gpugauge_utilization_ratio{instance="n1",uuid="used"}', values: 0x20 0.9 0x19}
      - {series: 'gpugauge_memory_used_bytes{instance="n1",uuid="empty"}', values: 0x40}
      - {series: 'gpugauge_utilization_ratio{instance="n1",uuid="empty"}', values: 0x40}
      - {series: 'gpugauge_memory_used_bytes{instance="n1",uuid="mig"}', values: 8589934592x40}
      - {series: 'gpugauge_sample_timestamp_seconds{instance="n1"}', values: 0+60x40}
      - {series: 'gpugauge_sample_timestamp_seconds{instance="killed"}', values: 0x40}
    alert_rule_test:
      - alertname: GpuMemoryHeldWhileIdle
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: info, instance: n1, uuid: held}
            exp_annotations: {summary: held on n1 holds 8GiB and does no work.}
      - alertname: GpuMetricsStale
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: killed}
            exp_annotations: {summary: The GPU metrics of killed are no longer renewed.}
