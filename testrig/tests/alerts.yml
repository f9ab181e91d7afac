# For `promtool test rules`. Each alert is silent at first, and then fires only where it should.
rule_files: [../../configs/prometheus-alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'sspp_up{line="a"}', values: 1 0x9}
      - {series: 'sspp_up{line="b"}', values: 1x10}
    alert_rule_test:
      - {alertname: SsppDown, eval_time: 2m}
      - alertname: SsppDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, line: a}
            exp_annotations: {summary: "ssppd is down or hung on line a"}
  - interval: 1m
    input_series:
      - {series: 'sspp_up{line="a"}', values: 1 1 stale}
    alert_rule_test:
      - {alertname: SsppNoMetrics, eval_time: 6m}
      - alertname: SsppNoMetrics
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No line reports its state"}
  - interval: 1m
    input_series:
      - {series: 'sspp_uptime_seconds{line="a"}', values: 0 60 120x20}
      - {series: 'sspp_uptime_seconds{line="b"}', values: 0+60x22}
    alert_rule_test:
      - {alertname: SsppMetricsFrozen, eval_time: 9m}
      - alertname: SsppMetricsFrozen
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, line: a}
            exp_annotations: {summary: "The metrics of line a are out of date"}
  - interval: 1m
    input_series:
      - {series: 'sspp_problem{line="a", code="site_silent"}', values: 1 1 1 stale}
      - {series: 'sspp_problem{line="a", code="wrong_key"}', values: _ _ _ 1x9}
      - {series: 'sspp_problem{line="b", code="key_overdue"}', values: 1x9}
    alert_rule_test:
      - {alertname: SsppLineProblem, eval_time: 4m}
      - alertname: SsppLineProblem
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, line: a}
            exp_annotations: {summary: "Line a has a problem; run ssppctl status"}
  - interval: 1m
    input_series:
      - {series: 'sspp_site_problem{line="a", site="Mill", code="rtu_silent"}', values: 1x9}
      - {series: 'sspp_site_problem{line="a", site="Tank", code="key_overdue"}', values: 1x9}
      - {series: 'sspp_clear_problem{line="a", site="Weir", code="rtu_silent"}', values: 1x9}
    alert_rule_test:
      - {alertname: SsppSiteProblem, eval_time: 4m}
      - alertname: SsppSiteProblem
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, line: a, site: Mill}
            exp_annotations: {summary: "Mill on line a has a problem"}
          - exp_labels: {severity: critical, line: a, site: Weir}
            exp_annotations: {summary: "Weir on line a has a problem"}
  - interval: 1m
    input_series:
      - {series: 'sspp_messages_refused_total{line="a"}', values: 0+20x30}
      - {series: 'sspp_messages_refused_total{line="b"}', values: 0+2x30}
    alert_rule_test:
      - {alertname: SsppMessagesRefused, eval_time: 9m}
      - alertname: SsppMessagesRefused
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, line: a}
            exp_annotations: {summary: "Line a is noisy, or someone is tampering with it"}
  - interval: 1m
    input_series:
      - {series: 'sspp_reload_refused{line="a"}', values: 1x20}
      - {series: 'sspp_reload_refused{line="b"}', values: 0x20}
    alert_rule_test:
      - {alertname: SsppReloadRefused, eval_time: 14m}
      - alertname: SsppReloadRefused
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, line: a}
            exp_annotations: {summary: "Line a refused its new settings; fix them before the next boot"}
  - interval: 1m
    input_series:
      - {series: 'sspp_site_key_overdue{line="a", site="Mill"}', values: 0 0 1 1}
    alert_rule_test:
      - {alertname: SsppKeyOverdue, eval_time: 1m}
      - alertname: SsppKeyOverdue
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, line: a, site: Mill}
            exp_annotations: {summary: "The key of Mill on line a is due for rotation"}
  - interval: 1m
    input_series:
      - {series: 'sspp_backup_missing{line="a"}', values: 0x70}
      - {series: 'sspp_backup_stale{line="a"}', values: 1x70}
      - {series: 'sspp_backup_failing{line="a"}', values: 0x70}
      - {series: 'sspp_backup_missing{line="b"}', values: 0x70}
      - {series: 'sspp_backup_stale{line="b"}', values: 0x70}
      - {series: 'sspp_backup_failing{line="b"}', values: 0x70}
    alert_rule_test:
      - {alertname: SsppBackupNotCurrent, eval_time: 59m}
      - alertname: SsppBackupNotCurrent
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: warning, line: a}
            exp_annotations: {summary: "The backup of line a is missing, stale or failing"}
  - interval: 1m
    input_series:
      - {series: 'sspp_site_alarm_warning{line="a", site="Mill", code="replayed"}', values: _ _ 1x9}
    alert_rule_test:
      - {alertname: SsppSiteAlarm, eval_time: 1m}
      - alertname: SsppSiteAlarm
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, line: a, site: Mill, code: replayed}
            exp_annotations: {summary: "Mill on line a reports replayed"}
