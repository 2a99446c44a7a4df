# Prometheus alert rules. The helpers must be scraped as the job "nodemgr".
groups:
  - name: nodemgr
    rules:
      - alert: NodemgrDown
        expr: up{job="nodemgr"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "nodemgr-helper on {{ $labels.instance }} does not answer"
          description: "It neither launches nor destroys instances. See journalctl -u nodemgr-helper."

      - alert: NodemgrNotInCharge
        expr: max by (cluster) (nodemgr_info * on (job, instance) group_left nodemgr_active) == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "No helper is active for {{ $labels.cluster }}"
          description: "slurmctld is down or lacks the plugin. Run nodemgr doctor."

      - alert: NodemgrUnhealthy
        expr: nodemgr_problems > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "nodemgr has problems"
          description: "nodemgr-status --check names them."

      - alert: NodemgrProviderSilent
        expr: time() - nodemgr_provider_listed_timestamp_seconds > 600
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Provider {{ $labels.provider }} cannot be listed"
          description: "Its instances are billed, and none is destroyed until it answers."

      - alert: NodemgrBudgetNearlySpent
        expr: nodemgr_budget_spent > 0.9 * nodemgr_budget
        labels: {severity: warning}
        annotations:
          summary: "Over 90% of the budget is spent"
          description: "A job waits unless its time limit fits the rest. See nodemgr-status --budgets."

      - alert: NodemgrScopedBudgetNearlySpent
        expr: nodemgr_scoped_budget_spent{scope!="fleet"} > 0.9 * nodemgr_scoped_budget
        labels: {severity: info}
        annotations:
          summary: "Over 90% of the budget of {{ $labels.scope }} {{ $labels.name }} is spent"
          description: "Only its own jobs wait. nodemgr grant adds a one-off amount."

      - alert: NodemgrJobsBlocked
        expr: nodemgr_waiting_jobs{reason=~"capacity|quota|boot_failures|provider_error|refused_by_slurm"} > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Jobs have waited half an hour for {{ $labels.reason }}"
          description: "nodemgr-status shows the cause and the next retry."
