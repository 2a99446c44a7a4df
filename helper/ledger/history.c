#include "helper/ledger/history.h"

// clang-format off
const char *const nm_grouping_names[] = {
    [NM_GROUP_BY_SIZE] = "size",
    [NM_GROUP_BY_USER] = "user",
    [NM_GROUP_BY_ACCOUNT] = "account",
    [NM_GROUP_BY_JOB] = "job",
    NULL,
};

NM_DEFINE_SCHEMA(billing_interval, "span",
    NM_FIELD(billing_interval, STRING, node, "node"),
    NM_FIELD(billing_interval, STRING, size, "size"),
    NM_FIELD(billing_interval, INT, phase, "phase"),
    NM_FIELD(billing_interval, INT, cause, "cause"),
    NM_FIELD(billing_interval, INT, charge_limit_s, "charge_limit_s"),
    NM_FIELD(billing_interval, INT, price, "price"),
    NM_FIELD(billing_interval, INT, from_s, "from_s"),
    NM_FIELD(billing_interval, INT, to_s, "to_s"));

NM_DEFINE_SCHEMA(price_correction, "price_correction",
    NM_FIELD(price_correction, STRING, size, "size"),
    NM_FIELD(price_correction, INT, price, "price"),
    NM_FIELD(price_correction, INT, from_s, "from_s"),
    NM_FIELD(price_correction, INT, to_s, "to_s"));

NM_DEFINE_SCHEMA(event, "event",
    NM_FIELD(event, INT, at_s, "at_s"),
    NM_FIELD(event, STRING, type, "what"),
    NM_FIELD(event, STRING, node, "node"),
    NM_FIELD(event, STRING, size, "size"),
    NM_FIELD(event, STRING, reason, "cause"));

NM_DEFINE_SCHEMA(job_allocation, "stay",
    NM_FIELD(job_allocation, STRING, job, "job"),
    NM_FIELD(job_allocation, STRING, node, "node"),
    NM_FIELD(job_allocation, STRING, size, "size"),
    NM_FIELD(job_allocation, INT, price, "price"),
    NM_FIELD(job_allocation, INT, start_s, "start_s"),
    NM_FIELD(job_allocation, INT, end_s, "end_s"));

NM_DEFINE_SCHEMA(history, "history",
    NM_FIELD(history, LIST, events, "events", .detail = &nm_event_schema),
    NM_FIELD(history, LIST, job_allocations, "stays", .detail = &nm_job_allocation_schema));

NM_DEFINE_SCHEMA(cost_item, "charge",
    NM_FIELD(cost_item, STRING, name, "name"),
    NM_FIELD(cost_item, STRING, user, "user"),
    NM_FIELD(cost_item, STRING, account, "account"),
    NM_FIELD(cost_item, INT, jobs, "jobs"),
    NM_FIELD(cost_item, INT, unused, "unused"),
    NM_FIELD(cost_item, INT, idle, "idle"),
    NM_FIELD(cost_item, INT, boot, "boot"),
    NM_FIELD(cost_item, INT, stopped, "stopped"),
    NM_FIELD(cost_item, INT, total, "total"));

NM_DEFINE_SCHEMA(cost_report, "bill",
    NM_FIELD(cost_report, INT, from_s, "from_s"),
    NM_FIELD(cost_report, INT, to_s, "to_s"),
    NM_FIELD(cost_report, STRING, currency, "currency"),
    NM_FIELD(cost_report, LIST, items, "charges", .detail = &nm_cost_item_schema),
    NM_FIELD(cost_report, INT, total, "total"));
// clang-format on
