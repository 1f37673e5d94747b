# A complete configuration for a Prometheus on the exporter's host. The alert rules depend on the names of the two jobs.
global:
  scrape_interval: 1m
  evaluation_interval: 1m

rule_files:
  - weft-ib.rules.yml

scrape_configs:
  - job_name: weft-ib-exporter
    scrape_timeout: 50s
    honor_labels: true # in case you give the target a label such as host or role, which the exporter has too
    static_configs:
      - targets: [localhost:9315]

  # Only if `weft ib sm --metrics localhost:9316` manages the fabric:
  # - job_name: weft-ib-sm
  #   static_configs:
  #     - targets: [localhost:9316]
