# A complete config that needs streamer-alerts.yml in the same directory. Or merge both lists into an existing config.
rule_files:
  - streamer-alerts.yml

scrape_configs:
  - job_name: streamer # the alert StreamerDown selects this job name
    scrape_interval: 15s
    static_configs:
      - targets: ["127.0.0.1:9464"] # one per host; see docs/fleet.md
