#include "shared/model/report.h"

// clang-format off
const char *const nm_reason_names[] = {
    [NM_REASON_BOOTING] = "booting",
    [NM_REASON_STARTING] = "starting",
    [NM_REASON_NO_SIZE] = "no_size",
    [NM_REASON_NODE_CAP] = "node_cap",
    [NM_REASON_PRICE_CAP] = "price_cap",
    [NM_REASON_BUDGET] = "budget",
    [NM_REASON_CAPACITY] = "capacity",
    [NM_REASON_QUOTA] = "quota",
    [NM_REASON_BOOT_FAILURES] = "boot_failures",
    [NM_REASON_PROVIDER_ERROR] = "provider_error",
    [NM_REASON_SLURM_LIMIT] = "slurm_limit",
    [NM_REASON_NOT_ELIGIBLE] = "not_eligible",
    [NM_REASON_REFUSED_BY_SLURM] = "refused_by_slurm",
    [NM_REASON_PAUSED] = "paused",
    NULL,
};

NM_DEFINE_SCHEMA(pending_group, "waiting",
    NM_FIELD(pending_group, ENUM, reason, "reason", .detail = nm_reason_names),
    NM_FIELD(pending_group, STRING, message, "message"),
    NM_FIELD(pending_group, INT, uid, "uid"),
    NM_FIELD(pending_group, STRING, account, "account"),
    NM_FIELD(pending_group, STRING, parent_accounts, "parent_accounts"),
    NM_FIELD(pending_group, INT, count, "count"),
    NM_FIELD(pending_group, STRV, jobs, "jobs"));

NM_DEFINE_SCHEMA(planned_node, "planned",
    NM_FIELD(planned_node, STRING, offer, "offer"),
    NM_FIELD(planned_node, STRING, size, "size"),
    NM_FIELD(planned_node, INT, price, "price"),
    NM_FIELD(planned_node, INT, instance, "instance"),
    NM_FIELD(planned_node, STRV, jobs, "jobs"));

NM_DEFINE_SCHEMA(usage, "usage",
    NM_FIELD(usage, STRING, job, "job"),
    NM_FIELD(usage, INT, uid, "uid"),
    NM_FIELD(usage, STRING, user, "user"),
    NM_FIELD(usage, STRING, account, "account"),
    NM_FIELD(usage, STRING, parent_accounts, "parent_accounts"),
    NM_FIELD(usage, INT, job_id, "job_id"),
    NM_FIELD(usage, STRING, node, "node"),
    NM_FIELD(usage, DOUBLE, share, "share"),
    NM_FIELD(usage, INT, start_s, "start_s"),
    NM_FIELD(usage, INT, end_s, "end_s"));

NM_DEFINE_SCHEMA(report, "report",
    NM_FIELD(report, INT, snapshot_s, "taken_s"),
    NM_FIELD(report, BOOL, private_jobs, "private_jobs"),
    NM_FIELD(report, BOOL, private_nodes, "private_nodes"),
    NM_FIELD(report, STRING, freeze_reason, "frozen"),
    NM_FIELD(report, LIST, pending_groups, "waiting", .detail = &nm_pending_group_schema),
    NM_FIELD(report, LIST, planned_nodes, "planned", .detail = &nm_planned_node_schema),
    NM_FIELD(report, LIST, usage, "usage", .detail = &nm_usage_schema),
    NM_FIELD(report, LIST, unmet_holds, "holds", .detail = &nm_pending_group_schema),
    NM_FIELD(report, LIST, commitments, "commitments", .detail = &nm_scoped_amount_schema),
    NM_FIELD(report, LIST, binding_budgets, "binding_budgets", .detail = &nm_scoped_amount_schema),
    NM_FIELD(report, INT, edited_job_count, "edited_job_count"),
    NM_FIELD(report, STRV, unmarked_partitions, "unmarked_partitions"),
    NM_FIELD(report, LIST, written_job_costs, "written_job_costs", .detail = &nm_job_cost_schema),
    NM_FIELD(report, INT, committed_cost, "committed"),
    NM_FIELD(report, BOOL, has_unlimited_job, "unbounded"));
// clang-format on
