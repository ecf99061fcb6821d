# Cases for `promtool test rules`. Each series has a sample a minute: `1x5` is 1 six times, and `0+2x5` counts up by 2.
# Each alert has a case in which it fires, and those nearest to it in which it must not.
rule_files: [alerts.yml]

tests:
  - name: down only once no server answers, and not for a restart
    interval: 1m
    input_series:
      - {series: 'up{job="airwing", instance="a"}', values: 0x20}
      - {series: 'up{job="airwing", instance="b"}', values: 1x4 0 1x3 0x10}
      - {series: 'up{job="other", instance="c"}', values: 0x20}
    alert_rule_test:
      - {alertname: AirwingDown, eval_time: 4m}
      - {alertname: AirwingDown, eval_time: 5m}
      - alertname: AirwingDown
        eval_time: 12m
        exp_alerts: &down
          - exp_labels: {severity: critical, job: airwing}
            exp_annotations:
              summary: >-
                No server gives metrics. Request /readyz: with no answer, start `airwing serve`; with 503, restore
                Redis; with 200, check Prometheus's key and target.

  - name: down when there is no target at all
    interval: 1m
    input_series:
      - {series: 'up{job="other", instance="c"}', values: 1x5}
    alert_rule_test:
      - {alertname: AirwingDown, eval_time: 3m, exp_alerts: *down}

  - name: a backlog is either without a worker or old, and an idle mode needs no worker
    interval: 1m
    input_series:
      - {series: 'airwing_workers{mode="pilot", instance="a"}', values: 0x20}
      - {series: 'airwing_workers{mode="pilot", instance="b"}', values: 0x20}
      - {series: 'airwing_queue_depth{mode="pilot", instance="a"}', values: 4x20}
      - {series: 'airwing_queue_depth{mode="pilot", instance="b"}', values: 4x20}
      - {series: 'airwing_queue_age_seconds{mode="pilot", instance="a"}', values: 0+60x20}
      - {series: 'airwing_workers{mode="copilot", instance="a"}', values: 2x20}
      - {series: 'airwing_queue_depth{mode="copilot", instance="a"}', values: 9x20}
      - {series: 'airwing_queue_age_seconds{mode="copilot", instance="a"}', values: 0+60x20}
      - {series: 'airwing_workers{mode="busy", instance="a"}', values: 2x20}
      - {series: 'airwing_queue_depth{mode="busy", instance="a"}', values: 900x20}
      - {series: 'airwing_queue_age_seconds{mode="busy", instance="a"}', values: 290x20}
      - {series: 'airwing_workers{mode="idle", instance="a"}', values: 0x20}
      - {series: 'airwing_queue_depth{mode="idle", instance="a"}', values: 0x20}
    alert_rule_test:
      - {alertname: AirwingNoWorker, eval_time: 1m}
      - alertname: AirwingNoWorker
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, mode: pilot}
            exp_annotations:
              summary: Jobs wait in the mode pilot, which has no worker. Start `airwing worker --mode pilot`.
      - {alertname: AirwingOldBacklog, eval_time: 10m}
      - alertname: AirwingOldBacklog
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, mode: copilot}
            exp_annotations:
              summary: >-
                A job in the mode copilot has waited 12m 0s for a worker.
                If `airwing workers` shows them full, add workers. Otherwise run `airwing doctor` and `airwing health`.

  - name: failing jobs count by their share, and cancels do not hide them
    interval: 1m
    input_series:
      - {series: 'airwing_jobs_total{job="failing", status="failed"}', values: 0+1x30}
      - {series: 'airwing_jobs_total{job="failing", status="succeeded"}', values: 0+3x30}
      - {series: 'airwing_jobs_total{job="failing", status="cancelled"}', values: 0+100x30}
      - {series: 'airwing_jobs_total{job="large", status="failed"}', values: 0+9x30}
      - {series: 'airwing_jobs_total{job="large", status="succeeded"}', values: 0+91x30}
      - {series: 'airwing_jobs_total{job="quiet", status="failed"}', values: 0x9 1x20}
      - {series: 'airwing_jobs_total{job="quiet", status="succeeded"}', values: 0x30}
    alert_rule_test:
      - {alertname: AirwingJobsFailing, eval_time: 5m}
      - alertname: AirwingJobsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: failing}
            exp_annotations:
              summary: >-
                25% of jobs failed in the last 15 minutes.
                Read the reasons in `airwing jobs --status failed`, fix the cause, and use `airwing retry`.

  - name: takeovers that keep coming, and not those of one lost worker
    interval: 1m
    input_series:
      - {series: 'airwing_takeovers_total{job="often"}', values: 0 1x7 2x7 3x7}
      - {series: 'airwing_takeovers_total{job="once"}', values: 0 32x23}
    alert_rule_test:
      - {alertname: AirwingTakeovers, eval_time: 9m}
      - alertname: AirwingTakeovers
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, job: often}
            exp_annotations:
              summary: >-
                Workers keep losing their jobs. Look for out-of-memory kills, stops without time to drain,
                and a bad connection to Redis.

  - name: model faults count by their share, also for a model that has never replied
    interval: 1m
    input_series:
      - {series: 'airwing_model_faults_total{model="dead", kind="transient"}', values: 0+1x20}
      - {series: 'airwing_model_faults_total{model="flaky", kind="transient"}', values: 0+11x20}
      - {series: 'airwing_model_faults_total{model="flaky", kind="rate_limited"}', values: 0+11x20}
      - {series: 'airwing_model_seconds_count{model="flaky"}', values: 0+78x20}
      - {series: 'airwing_model_faults_total{model="busy", kind="transient"}', values: 0+18x20}
      - {series: 'airwing_model_seconds_count{model="busy"}', values: 0+82x20}
      - {series: 'airwing_model_faults_total{model="small", kind="overflow"}', values: 0+50x20}
      - {series: 'airwing_model_faults_total{model="quiet", kind="transient"}', values: 0x6 2x13}
    alert_rule_test:
      - {alertname: AirwingModelFaults, eval_time: 4m}
      - alertname: AirwingModelFaults
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, model: dead}
            exp_annotations:
              summary: >-
                Over a fifth of the calls to dead fail. Run `airwing doctor` for the provider's error.
                For rate limits set AIRWING_RATE_LIMITS, and for an outage AIRWING_FALLBACK_MODEL.
          - exp_labels: {severity: warning, model: flaky}
            exp_annotations:
              summary: >-
                Over a fifth of the calls to flaky fail. Run `airwing doctor` for the provider's error.
                For rate limits set AIRWING_RATE_LIMITS, and for an outage AIRWING_FALLBACK_MODEL.

  - name: a webhook that falls behind, and one that gave up until it was sent again
    interval: 1m
    input_series:
      - {series: 'airwing_webhook_age_seconds{webhook="shop"}', values: 0+60x20}
      - {series: 'airwing_webhook_failed{webhook="shop"}', values: 0x20}
      - {series: 'airwing_webhook_age_seconds{webhook="chat"}', values: 590x20}
      - {series: 'airwing_webhook_failed{webhook="chat"}', values: 1x9 0x10}
    alert_rule_test:
      - {alertname: AirwingWebhookBacklog, eval_time: 15m}
      - alertname: AirwingWebhookBacklog
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, webhook: shop}
            exp_annotations:
              summary: >-
                A change has waited for the webhook shop for 17m 0s.
                `airwing webhooks list` has the last error. Fix the receiver, raise CONCURRENCY, or add workers.
      - alertname: AirwingWebhookFailures
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, webhook: chat}
            exp_annotations:
              summary: >-
                The webhook chat has deliveries that gave up.
                Fix the receiver, then run `airwing webhooks resend chat --all`.
      - {alertname: AirwingWebhookFailures, eval_time: 11m}
