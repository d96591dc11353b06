# Prometheus rules for the /metrics route of `stream-nb monitor --web`, scraped by a job named stream-nb.
# The thresholds suit a mail filter that answers within seconds. Change them to suit your stream.
groups:
  - name: stream-nb
    rules:
      - alert: StreamNBMonitorDown
        expr: up{job="stream-nb"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The monitor does not answer, so no other alert on this stage can fire.

      - alert: StreamNBKafkaUnreachable
        expr: stream_nb_kafka_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The monitor cannot read the topics. Its /health route names the cause.

      - alert: StreamNBNoWorker
        expr: stream_nb_workers{state="running"} == 0 and ignoring(state) stream_nb_kafka_up == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker is running, so nothing is being classified.

      - alert: StreamNBWorkerLost
        expr: stream_nb_lasting_alerts{alert="worker-lost"} > 0 and ignoring(alert, state) stream_nb_workers{state="running"} > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A worker fell silent without being stopped, and none has replaced it. `stream-nb status` names it.

      - alert: StreamNBUnhealthy
        expr: stream_nb_problems > 0 and ignoring(state) stream_nb_workers{state="running"} > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Learning has stalled, workers disagree or one reports a fault. Run `stream-nb status`.

      - alert: StreamNBFallingBehind
        expr: stream_nb_lag_records > 10000 and deriv(stream_nb_lag_records[10m]) >= 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 10,000 records are waiting, and the backlog is not shrinking. Add workers.

      - alert: StreamNBSlow
        expr: stream_nb_worker_latency_seconds{percentile="p99"} > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Worker {{ $labels.worker }} takes over 5 s for the slowest of its predictions.

      - alert: StreamNBDeadLetters
        expr: >
          sum without (reason) (rate(stream_nb_dead_letters_total[15m]))
          > 0.01 * rate(stream_nb_predictions_total[15m])
          or sum without (alert) (stream_nb_lasting_alerts{alert="dead-letters"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: There is more than one dead letter for each 100 predictions. The monitor's page, and their headers, give the reasons.

      - alert: StreamNBLabelsNotLearned
        expr: >
          sum without (outcome) (rate(stream_nb_label_outcomes_total{outcome=~"rejected|unmatched"}[1h]))
          > 0.2 * sum without (outcome) (rate(stream_nb_label_outcomes_total[1h]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over a fifth of the labels are rejected or find no message. The label results say why.

      - alert: StreamNBManyCorrections
        expr: stream_nb_corrections_per_thousand{window="recent"} > 50
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Labels contradict more than 50 in 1,000 recent predictions.

      - alert: StreamNBUserHeld
        expr: stream_nb_held_users > 0
        labels: {severity: warning}
        annotations:
          summary: A user's labels are held after a burst that contradicts the model. `stream-nb status` names the user.

      # Drift and lost input are events, not states. Each keeps this alert firing for half an hour.
      - alert: StreamNBAlertRaised
        expr: time() - stream_nb_last_alert_timestamp_seconds < 1800
        labels: {severity: warning}
        annotations:
          summary: The stage raised {{ $labels.alert }}. The monitor's page shows its message.
