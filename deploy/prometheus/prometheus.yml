# Write one of AIRWING_API_KEYS to the file `airwing.key` in this folder, which git ignores. A tenant's key is refused.
# Then: prometheus --config.file deploy/prometheus/prometheus.yml
# To be notified, add your Alertmanager under `alerting`.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: airwing  # the alert AirwingDown looks for this name
    authorization:
      credentials_file: airwing.key
    # `airwing serve`. Any one server has the whole fleet's metrics. For a server on another host, use `scheme: https`.
    static_configs:
      - targets: ["127.0.0.1:8484"]
