# Example alert rules for Prometheus. Name this file under rule_files, and suit the times to your
# polling periods.
groups:
  - name: sspp
    rules:
      - alert: SsppDown
        expr: sspp_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "ssppd is down or hung on line {{ $labels.line }}"

      - alert: SsppNoMetrics
        expr: absent(sspp_up)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No line reports its state"

      # The collector goes on serving a file that is no longer being written.
      - alert: SsppMetricsFrozen
        expr: changes(sspp_uptime_seconds[5m]) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The metrics of line {{ $labels.line }} are out of date"

      # Without the code, so that a change of diagnosis does not start the wait again.
      - alert: SsppLineProblem
        expr: max without (code) (sspp_problem{code!="key_overdue"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Line {{ $labels.line }} has a problem; run ssppctl status"

      - alert: SsppSiteProblem
        expr: >
          max without (code) (sspp_site_problem{code!="key_overdue"})
          or max without (code) (sspp_clear_problem)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.site }} on line {{ $labels.line }} has a problem"

      - alert: SsppMessagesRefused
        expr: rate(sspp_messages_refused_total[10m]) * 60 > 6
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Line {{ $labels.line }} is noisy, or someone is tampering with it"

      # A replay, a late message, or a bad MAC on a line that shows no noise.
      - alert: SsppSiteAlarm
        expr: sspp_site_alarm_warning == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.site }} on line {{ $labels.line }} reports {{ $labels.code }}"

      - alert: SsppReloadRefused
        expr: sspp_reload_refused == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Line {{ $labels.line }} refused its new settings; fix them before the next boot"

      - alert: SsppKeyOverdue
        expr: sspp_site_key_overdue == 1
        labels: {severity: warning}
        annotations:
          summary: "The key of {{ $labels.site }} on line {{ $labels.line }} is due for rotation"

      - alert: SsppBackupNotCurrent
        expr: sspp_backup_missing + sspp_backup_stale + sspp_backup_failing > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The backup of line {{ $labels.line }} is missing, stale or failing"
