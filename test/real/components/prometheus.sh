need promtool prometheus
need prometheus-alertmanager prometheus-alertmanager
