#include "shared/model/fleet_update.h"

static void derive_drain_reason(void *value)
{
    nm_state_transition_t *transition = value;
    transition->drain_reason = nm_drain_reason_parse_message(transition->reason);
}

// clang-format off
NM_DEFINE_SCHEMA(job_share, "job_share",
    NM_FIELD(job_share, INT, job_id, "job_id"),
    NM_FIELD(job_share, INT, task_index, "task_index"),
    NM_FIELD(job_share, DOUBLE, fraction, "fraction"));

NM_DEFINE_SCHEMA(launch, "launch",
    NM_FIELD(launch, STRING, offer, "offer"),
    NM_FIELD(launch, INT, weight, "weight"),
    NM_FIELD(launch, STRING, reason, "cause"),
    NM_FIELD(launch, INT, job, "job"),
    NM_FIELD(launch, INT, uid, "uid"),
    NM_FIELD(launch, STRING, user, "user"),
    NM_FIELD(launch, STRING, account, "account"),
    NM_FIELD(launch, STRING, parent_accounts, "parent_accounts"),
    NM_FIELD(launch, STRING, gang, "gang"),
    NM_FIELD(launch, STRING, zone, "zone"),
    NM_FIELD(launch, LIST, job_shares, "job_shares", .detail = &nm_job_share_schema));

NM_DEFINE_SCHEMA(state_transition, "change",
    NM_FIELD(state_transition, INT, instance, "instance"),
    NM_FIELD(state_transition, ENUM, from, "from", .detail = nm_state_names),
    NM_FIELD(state_transition, ENUM, to, "to", .detail = nm_state_names),
    NM_FIELD(state_transition, STRING, reason, "cause"),
    NM_FIELD(state_transition, ENUM, drain_reason, "drain_reason", .detail = nm_drain_reason_names,
             .derive = derive_drain_reason),
    NM_FIELD(state_transition, BOOL, failure, "failure"),
    NM_FIELD(state_transition, INT, memory_mib, "memory_mib"),
    NM_FIELD(state_transition, INT, threads_per_core, "threads_per_core"),
    NM_FIELD(state_transition, INT, disk_mib, "disk_mib"));

NM_DEFINE_SCHEMA(fleet_update, "orders",
    NM_FIELD(fleet_update, INT, epoch, "epoch"),
    NM_FIELD(fleet_update, INT, settings_digest, "settings_number"),
    NM_FIELD(fleet_update, LIST, launches, "launches", .detail = &nm_launch_schema),
    NM_FIELD(fleet_update, LIST, transitions, "changes", .detail = &nm_state_transition_schema),
    NM_FIELD(fleet_update, LIST, job_backoffs, "refusals", .detail = &nm_job_backoff_schema),
    NM_FIELD(fleet_update, LIST, interruptions, "interrupted", .detail = &nm_interruption_schema),
    NM_FIELD(fleet_update, STRV, ended_holds, "ended_holds"),
    NM_FIELD(fleet_update, STRV, warm_nodes, "warm_nodes"));
// clang-format on
