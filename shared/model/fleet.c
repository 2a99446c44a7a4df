#include "shared/model/fleet.h"

void nm_instance_set_reason(nm_instance_t *instance, nm_drain_reason_t drain_reason,
                            const char *message)
{
    instance->drain_reason = drain_reason;
    nm_string_replace_value(&instance->state_reason, message);
}

static void derive_drain_reason(void *value)
{
    nm_instance_t *instance = value;
    if (instance->state == NM_DRAINING)
        instance->drain_reason = nm_drain_reason_parse_message(instance->state_reason);
}

// clang-format off
const char *const nm_state_names[] = {
    [NM_REQUESTED] = "requested",
    [NM_BOOTING] = "booting",
    [NM_JOINING] = "joining",
    [NM_IDLE] = "idle",
    [NM_BUSY] = "busy",
    [NM_DRAINING] = "draining",
    [NM_STOPPED] = "stopped",
    [NM_DESTROYING] = "destroying",
    NULL,
};

const char *const nm_failure_type_names[] = {
    [NM_FAILURE_CAPACITY] = "capacity",
    [NM_FAILURE_QUOTA] = "quota",
    [NM_FAILURE_BOOT] = "boot",
    [NM_FAILURE_PROVIDER] = "provider",
    NULL,
};

const char *const nm_strategy_names[] = {
    [NM_PACK] = "pack",
    [NM_SPREAD] = "spread",
    [NM_STRICT_PACK] = "strict-pack",
    [NM_STRICT_SPREAD] = "strict-spread",
    NULL,
};

NM_DEFINE_SCHEMA(instance, "instance",
    NM_FIELD(instance, INT, id, "id"),
    NM_FIELD(instance, STRING, name, "name"),
    NM_FIELD(instance, STRING, address, "address"),
    NM_FIELD(instance, STRING, offer, "offer"),
    NM_FIELD(instance, STRING, size, "size"),
    NM_FIELD(instance, STRING, provider, "provider"),
    NM_FIELD(instance, STRING, zone, "zone"),
    NM_FIELD(instance, INT, price, "price"),
    NM_FIELD(instance, INT, launch_price, "first_price"),
    NM_FIELD(instance, INT, weight, "weight"),
    NM_FIELD(instance, INT, job, "job"),
    NM_FIELD(instance, ENUM, state, "state", .detail = nm_state_names),
    NM_FIELD(instance, STRING, state_reason, "cause"),
    NM_FIELD(instance, ENUM, drain_reason, "drain_reason", .detail = nm_drain_reason_names,
             .derive = derive_drain_reason),
    NM_FIELD(instance, STRING, create_error, "snag"),
    NM_FIELD(instance, INT, state_since_s, "since_s"),
    NM_FIELD(instance, INT, requested_s, "requested_s"),
    NM_FIELD(instance, INT, auto_idle_s, "auto_idle_s"),
    NM_FIELD(instance, INT, busy_s, "busy_s"),
    NM_FIELD(instance, BOOL, outdated, "outdated"),
    NM_FIELD(instance, BOOL, interruption_notified, "noticed"),
    NM_FIELD(instance, BOOL, unlisted, "unlisted"),
    NM_FIELD(instance, BOOL, lost, "lost"),
    NM_FIELD(instance, BOOL, listing_stale, "unsettled"),
    NM_FIELD(instance, BOOL, dns_pending, "unpublished"),
    NM_FIELD(instance, BOOL, deletion_protected, "kept"),
    NM_FIELD(instance, BOOL, deletion_requested, "dismissed"));

NM_DEFINE_SCHEMA(offer_backoff, "backoff",
    NM_FIELD(offer_backoff, STRING, offer, "offer"),
    NM_FIELD(offer_backoff, STRING, zone, "zone"),
    NM_FIELD(offer_backoff, ENUM, failure_type, "setback", .detail = nm_failure_type_names),
    NM_FIELD(offer_backoff, STRING, message, "message"),
    NM_FIELD(offer_backoff, INT, failed_s, "at_s"),
    NM_FIELD(offer_backoff, INT, until_s, "until_s"),
    NM_FIELD(offer_backoff, INT, failure_count, "strikes"),
    NM_FIELD(offer_backoff, INT, min_node_count, "nodes"),
    NM_FIELD(offer_backoff, BOOL, probing, "probing"));

NM_DEFINE_SCHEMA(job_backoff, "refusal",
    NM_FIELD(job_backoff, STRING, job_class_key, "kind"),
    NM_FIELD(job_backoff, STRING, message, "message"),
    NM_FIELD(job_backoff, INT, until_s, "until_s"),
    NM_FIELD(job_backoff, INT, failure_count, "strikes"));

NM_DEFINE_SCHEMA(bundle, "bundle",
    NM_FIELD(bundle, INT, count, "count"),
    NM_FIELD(bundle, INT, cpus, "cpus"),
    NM_FIELD(bundle, INT, memory_mib, "memory_mib"),
    NM_FIELD(bundle, LIST, gres, "gres", .detail = &nm_gres_schema));

NM_DEFINE_SCHEMA(hold, "hold",
    NM_FIELD(hold, STRING, name, "name"),
    NM_FIELD(hold, STRING, partition, "partition"),
    NM_FIELD(hold, LIST, bundles, "bundles", .detail = &nm_bundle_schema),
    NM_FIELD(hold, STRV, with_features, "with_features"),
    NM_FIELD(hold, STRV, without_features, "without_features"),
    NM_FIELD(hold, ENUM, strategy, "strategy", .detail = nm_strategy_names),
    NM_FIELD(hold, INT, created_s, "made_s"),
    NM_FIELD(hold, INT, until_s, "until_s"),
    NM_FIELD(hold, INT, until_job, "until_job"));

NM_DEFINE_SCHEMA(interruption, "interruption",
    NM_FIELD(interruption, INT, job, "job"),
    NM_FIELD(interruption, INT, start_s, "start_s"),
    NM_FIELD(interruption, INT, recorded_s, "at_s"));

NM_DEFINE_SCHEMA(payer_share, "payer_share",
    NM_FIELD(payer_share, STRING, user, "user"),
    NM_FIELD(payer_share, STRING, account, "account"),
    NM_FIELD(payer_share, STRING, parent_accounts, "parent_accounts"),
    NM_FIELD(payer_share, DOUBLE, fraction, "fraction"));

NM_DEFINE_SCHEMA(job_cost, "job_cost",
    NM_FIELD(job_cost, INT, job_id, "job_id"),
    NM_FIELD(job_cost, INT, start_s, "start_s"),
    NM_FIELD(job_cost, INT, cost, "cost"));

NM_DEFINE_SCHEMA(idle_charge, "idle_charge",
    NM_FIELD(idle_charge, INT, instance, "instance"),
    NM_FIELD(idle_charge, INT, until_s, "until_s"),
    NM_FIELD(idle_charge, LIST, shares, "shares", .detail = &nm_payer_share_schema));

NM_DEFINE_SCHEMA(fleet, "fleet",
    NM_FIELD(fleet, INT, epoch, "epoch"),
    NM_FIELD(fleet, LIST, instances, "instances", .detail = &nm_instance_schema),
    NM_FIELD(fleet, LIST, offer_backoffs, "backoffs", .detail = &nm_offer_backoff_schema),
    NM_FIELD(fleet, LIST, job_backoffs, "refusals", .detail = &nm_job_backoff_schema),
    NM_FIELD(fleet, LIST, holds, "holds", .detail = &nm_hold_schema),
    NM_FIELD(fleet, LIST, interruptions, "interrupted", .detail = &nm_interruption_schema),
    NM_FIELD(fleet, BOOL, initial_sync_done, "complete"),
    NM_FIELD(fleet, STRING, pause_reason, "paused"),
    NM_FIELD(fleet, BOOL, has_budget, "budgeted"),
    NM_FIELD(fleet, INT, budget_remaining, "budget_left"),
    NM_FIELD(fleet, INT, budget_ends_s, "budget_ends_s"),
    NM_FIELD(fleet, LIST, scope_balances, "scope_balances", .detail = &nm_scoped_amount_schema),
    NM_FIELD(fleet, LIST, idle_charges, "idle_charges", .detail = &nm_idle_charge_schema),
    NM_FIELD(fleet, LIST, job_costs, "job_costs", .detail = &nm_job_cost_schema),
    NM_FIELD(fleet, BOOL, winding_down, "winding_down"),
    NM_FIELD(fleet, INT, boot_s, "boot_s"),
    NM_FIELD(fleet, INT, usage_through_s, "usage_through_s"));
// clang-format on
