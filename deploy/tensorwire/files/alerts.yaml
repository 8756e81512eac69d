# For a Prometheus job named tensorwire. The chart narrows each selector to its release.
groups:
  - name: tensorwire
    rules:
      - alert: TensorwireDown
        expr: absent(tensorwire_info{job="tensorwire"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of {{ $labels.job }} answers.

      - alert: TensorwireReplicaDown
        expr: up{job="tensorwire"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer. Its log says why it cannot start."

      - alert: TensorwireRestarted
        expr: resets(tensorwire_message_bytes_total{job="tensorwire", direction="received"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} restarted, and lost its resident tensors."

      # The series appears with the first error, which increase() would miss.
      - alert: TensorwireInternalErrors
        expr: |
          increase(tensorwire_requests_total{job="tensorwire", code="INTERNAL"}[15m]) > 0
            or (tensorwire_requests_total{job="tensorwire", code="INTERNAL"}
              unless last_over_time(tensorwire_requests_total{job="tensorwire", code="INTERNAL"}[1h] offset 15m))
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} failed {{ $labels.method }} by a fault of its own. See its log."

      - alert: TensorwireRefusingCalls
        expr: |
          sum without (method, code) (rate(tensorwire_requests_total{job="tensorwire", code="RESOURCE_EXHAUSTED"}[5m]))
            / sum without (method, code) (rate(tensorwire_requests_total{job="tensorwire", method!~"Health.*"}[5m]))
            > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refuses {{ $value | humanizePercentage }} of requests, as too many or too large."

      - alert: TensorwireQueueing
        expr: avg_over_time(tensorwire_queue_depth{job="tensorwire"}[5m]) > 32
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanize }} requests wait in the {{ $labels.queue }} queue of {{ $labels.instance }}."

      # Reclaimable tensors give way to any call.
      - alert: TensorwireMemoryNearlyFull
        expr: |
          (tensorwire_resident_bytes{job="tensorwire"} - tensorwire_reclaimable_bytes{job="tensorwire"})
            / ignoring (pool) tensorwire_memory_limit_bytes{job="tensorwire", pool="backend"} > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Resident tensors take {{ $value | humanizePercentage }} of --memory-limit on {{ $labels.instance }}.
