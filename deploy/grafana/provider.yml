# For /etc/grafana/provisioning/dashboards/, with weft-ib.json in the directory that is named below.
apiVersion: 1
providers:
  - name: weft
    type: file
    options:
      path: /var/lib/grafana/dashboards/weft
