# After a change: promtool test rules deploy/prometheus/alerts.test.yml
# Every server reports the whole fleet, so each rule takes `max without (instance)` and never a sum over servers.
groups:
  - name: airwing
    rules:
      - alert: AirwingDown
        # /metrics fails while Redis is away, so this covers both. No other rule can fire meanwhile.
        expr: max without (instance) (up{job="airwing"}) == 0 or absent(up{job="airwing"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: >-
            No server gives metrics. Request /readyz: with no answer, start `airwing serve`; with 503, restore Redis;
            with 200, check Prometheus's key and target.

      - alert: AirwingNoWorker
        expr: max without (instance) (airwing_queue_depth > 0 and airwing_workers == 0)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: >-
            Jobs wait in the mode {{ $labels.mode }}, which has no worker.
            Start `airwing worker --mode {{ $labels.mode }}`.

      - alert: AirwingOldBacklog
        expr: max without (instance) (airwing_queue_age_seconds > 300 and airwing_workers > 0)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            A job in the mode {{ $labels.mode }} has waited {{ $value | humanizeDuration }} for a worker.
            If `airwing workers` shows them full, add workers. Otherwise run `airwing doctor` and `airwing health`.

      - alert: AirwingJobsFailing
        # Cancelled jobs count on neither side. The floor keeps one failure on a quiet fleet from firing it.
        expr: |
          max without (instance) (
            sum without (status) (increase(airwing_jobs_total{status="failed"}[15m]) >= 3)
            / sum without (status) (increase(airwing_jobs_total{status=~"succeeded|failed"}[15m]))
          ) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of jobs failed in the last 15 minutes.
            Read the reasons in `airwing jobs --status failed`, fix the cause, and use `airwing retry`.

      - alert: AirwingTakeovers
        # One lost worker causes a takeover for each of its jobs, all at once. `for` is longer than the range,
        # so only takeovers that keep coming fire this.
        expr: max without (instance) (increase(airwing_takeovers_total[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            Workers keep losing their jobs. Look for out-of-memory kills, stops without time to drain,
            and a bad connection to Redis.

      - alert: AirwingModelFaults
        # An overflow is left out: the worker shrinks the context and goes on. A model that has never replied
        # has no count of replies, hence `unless` and not a ratio. A quarter of the replies is a fifth of the calls.
        expr: |
          max without (instance) (
            sum without (kind) (increase(airwing_model_faults_total{kind!="overflow"}[10m])) >= 5
            unless
            sum without (kind) (increase(airwing_model_faults_total{kind!="overflow"}[10m]))
              <= increase(airwing_model_seconds_count[10m]) / 4
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            Over a fifth of the calls to {{ $labels.model }} fail. Run `airwing doctor` for the provider's error.
            For rate limits set AIRWING_RATE_LIMITS, and for an outage AIRWING_FALLBACK_MODEL.

      - alert: AirwingWebhookBacklog
        expr: max without (instance) (airwing_webhook_age_seconds) > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            A change has waited for the webhook {{ $labels.webhook }} for {{ $value | humanizeDuration }}.
            `airwing webhooks list` has the last error. Fix the receiver, raise CONCURRENCY, or add workers.

      - alert: AirwingWebhookFailures
        # This lasts until the deliveries are sent again, or are deleted after 7 days.
        expr: max without (instance) (airwing_webhook_failed) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: >-
            The webhook {{ $labels.webhook }} has deliveries that gave up.
            Fix the receiver, then run `airwing webhooks resend {{ $labels.webhook }} --all`.
