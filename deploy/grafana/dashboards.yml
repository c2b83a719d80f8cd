# For /etc/grafana/provisioning/dashboards/. Put streamer.json in the directory named by `path`.
apiVersion: 1
providers:
  - name: streamer
    type: file
    options:
      path: /var/lib/grafana/dashboards/streamer
