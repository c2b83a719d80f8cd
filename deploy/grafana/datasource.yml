# For /etc/grafana/provisioning/datasources/. Omit it if Grafana already has a Prometheus data source.
apiVersion: 1
datasources:
  - name: Streamer Prometheus
    uid: streamer-prometheus
    type: prometheus
    access: proxy
    url: http://127.0.0.1:9090
    jsonData:
      timeInterval: 15s # the scrape interval, from which Grafana computes $__rate_interval
