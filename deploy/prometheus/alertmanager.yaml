# An Alertmanager config that sends dcgm.rules.yaml's alerts to fleethealth, and all others to people.
route:
  receiver: people
  group_by: [alertname, fleet, name]
  routes:
    - matchers: [signal_for="fleethealth"]
      receiver: fleethealth
      group_wait: 0s
      group_interval: 10s

receivers:
  - name: people # Add your pager here.
  - name: fleethealth
    webhook_configs:
      - url: https://control-1:7410/v1/sources/alertmanager
        send_resolved: false
        http_config:
          tls_config:
            # A copy of ca.pem from the server's data folder.
            ca_file: /etc/prometheus/fleethealth-ca.pem
          authorization:
            # From: fleethealth token create --role source --owner alertmanager
            credentials_file: /etc/prometheus/fleethealth-source-token
