# For `promtool test rules`. Samples are a minute apart. Replica a is in trouble, and b never is.
rule_files: [../../deploy/tensorwire/files/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'tensorwire_info{job="tensorwire", instance="a"}', values: 1 1 stale}
      - {series: 'tensorwire_info{job="tensorwire", instance="b"}', values: 1x9 stale}
      - {series: 'tensorwire_info{job="other"}', values: 1x20}
      - {series: 'up{job="tensorwire", instance="a"}', values: 1 1 0x20}
      - {series: 'up{job="tensorwire", instance="b"}', values: 1x5 0 0 1x20}
    alert_rule_test:
      - {alertname: TensorwireDown, eval_time: 11m}
      - alertname: TensorwireDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, job: tensorwire}
            exp_annotations: {summary: No replica of tensorwire answers.}
      - alertname: TensorwireReplicaDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, job: tensorwire, instance: a}
            exp_annotations: {summary: a does not answer. Its log says why it cannot start.}

  - interval: 1m
    input_series:
      - series: tensorwire_message_bytes_total{job="tensorwire", instance="a", direction="received"}
        values: 100 200 _ 0+10x30
      - series: tensorwire_message_bytes_total{job="tensorwire", instance="b", direction="received"}
        values: 0+10x30
    alert_rule_test:
      - alertname: TensorwireRestarted
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, job: tensorwire, instance: a, direction: received}
            exp_annotations: {summary: "a restarted, and lost its resident tensors."}
      - {alertname: TensorwireRestarted, eval_time: 20m}

  # The first error, then quiet with a gap in the scrapes, then a second error.
  - interval: 1m
    input_series:
      - series: tensorwire_requests_total{job="tensorwire", instance="a", method="Evaluate", code="INTERNAL"}
        values: _x5 1x20 stale 1x20 2x5
      - series: tensorwire_requests_total{job="tensorwire", instance="b", method="Evaluate", code="NOT_FOUND"}
        values: 0+5x50
    alert_rule_test:
      - alertname: TensorwireInternalErrors
        eval_time: 5m
        exp_alerts: &internal
          - exp_labels: {severity: warning, job: tensorwire, instance: a, method: Evaluate, code: INTERNAL}
            exp_annotations: {summary: a failed Evaluate by a fault of its own. See its log.}
      - {alertname: TensorwireInternalErrors, eval_time: 41m}
      - {alertname: TensorwireInternalErrors, eval_time: 50m, exp_alerts: *internal}

  - interval: 1m
    input_series:
      - {series: 'tensorwire_requests_total{job="tensorwire", instance="a", method="Evaluate", code="OK"}', values: 0+90x20}
      - {series: 'tensorwire_requests_total{job="tensorwire", instance="a", method="HealthCheck", code="OK"}', values: 0+900x20}
      - {series: 'tensorwire_requests_total{job="tensorwire", instance="a", method="Upload", code="RESOURCE_EXHAUSTED"}', values: 0+10x20}
      - {series: 'tensorwire_requests_total{job="tensorwire", instance="b", method="Evaluate", code="OK"}', values: 0+99x20}
      - {series: 'tensorwire_requests_total{job="tensorwire", instance="b", method="Evaluate", code="RESOURCE_EXHAUSTED"}', values: 0+1x20}
      - {series: 'tensorwire_queue_depth{job="tensorwire", instance="a", queue="executor"}', values: 50x20}
      - {series: 'tensorwire_queue_depth{job="tensorwire", instance="b", queue="executor"}', values: 0x10 4000 0x10}
      - {series: 'tensorwire_resident_bytes{job="tensorwire", instance="a"}', values: 93x20}
      - {series: 'tensorwire_resident_bytes{job="tensorwire", instance="b"}', values: 93x20}
      - {series: 'tensorwire_reclaimable_bytes{job="tensorwire", instance="a"}', values: 1x20}
      - {series: 'tensorwire_reclaimable_bytes{job="tensorwire", instance="b"}', values: 8x20}
      - {series: 'tensorwire_memory_limit_bytes{job="tensorwire", instance="a", pool="backend"}', values: 100x20}
      - {series: 'tensorwire_memory_limit_bytes{job="tensorwire", instance="b", pool="backend"}', values: 100x20}
      - {series: 'tensorwire_memory_limit_bytes{job="tensorwire", instance="b", pool="host"}', values: 10x20}
    alert_rule_test:
      - alertname: TensorwireRefusingCalls
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: tensorwire, instance: a}
            exp_annotations: {summary: "a refuses 10% of requests, as too many or too large."}
      - alertname: TensorwireQueueing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: tensorwire, instance: a, queue: executor}
            exp_annotations: {summary: 50 requests wait in the executor queue of a.}
      - alertname: TensorwireMemoryNearlyFull
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: tensorwire, instance: a}
            exp_annotations: {summary: Resident tensors take 92% of --memory-limit on a.}
