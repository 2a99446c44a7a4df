#include "shared/step/messages.h"

#include <inttypes.h>

#include "shared/resources/array_range.h"
#include "shared/resources/constraint.h"
#include "shared/resources/infeasibility.h"

/* Each format_*_rejection function handles one group of codes, and returns NULL for the others. */
static char *format_slurm_rejection(const nm_rejection_t *rejection)
{
    const char *name = rejection->name, *detail = rejection->detail;
    switch (rejection->code) {
    case NM_REJECTION_INELIGIBLE:
    case NM_REJECTION_PARTITION_DENIED:
    case NM_REJECTION_JOB_BACKOFF:
        return g_strdup(detail);
    case NM_REJECTION_BEGIN_TIME:
        return g_strdup("its begin time is in the future");
    case NM_REJECTION_BAD_CONSTRAINTS:
        return g_strdup("Slurm holds it with reason BadConstraints, and it is being released");
    case NM_REJECTION_ARRAY_TASKS_DEFERRED:
        return g_strdup_printf("earlier tasks of its array already have the %" PRId64
                               " node requests that one pass plans",
                               rejection->limit);
    case NM_REJECTION_PARTITION_LIMIT:
        return g_strdup_printf("it violates %s of partition %s", detail, name);
    case NM_REJECTION_ARRAY_THROTTLE:
        return g_strdup_printf("its array is limited to %" PRId64 " running tasks",
                               rejection->limit);
    case NM_REJECTION_SLURM_LIMIT_EXHAUSTED:
        return g_strdup_printf("%s (%s) is exhausted", name, detail);
    case NM_REJECTION_SLURM_LIMIT_EXCEEDED:
        return g_strdup_printf("it needs %" PRId64 " (%s), and %s allows %" PRId64,
                               rejection->value, detail, name, rejection->limit);
    case NM_REJECTION_SLURM_LIMIT_IN_USE:
        return g_strdup_printf("%s allows %" PRId64
                               " (%s), and running or higher-priority jobs leave too little of it",
                               name, rejection->limit, detail);
    case NM_REJECTION_UNMARKED_NODE:
        return g_strdup_printf(
            "it may use only nodes with the feature " NM_SITE_FEATURE
            ", which free nodes of partition %s lack; add it to their NodeName lines in slurm.conf",
            name);
    case NM_REJECTION_REQUIRED_NODE:
        return g_strdup(
            "a node in its --nodelist is full or missing, and a new node cannot replace it");
    default:
        return NULL;
    }
}

static char *format_admission_rejection(const nm_rejection_t *rejection)
{
    const char *name = rejection->name, *detail = rejection->detail;
    switch (rejection->code) {
    case NM_REJECTION_NO_CLOUD_SIZES:
        return g_strdup_printf("partition %s has no cloud sizes", name);
    case NM_REJECTION_NO_MANAGED_NODES:
        return g_strdup_printf(
            "slurm.conf puts no cloud node in partition %s; run `nodemgr doctor` for the fix",
            name);
    case NM_REJECTION_JOB_RESERVATION:
        return g_strdup_printf("it requests reservation %s, which would not include a new node",
                               detail);
    case NM_REJECTION_PARTITION_RESERVATION:
        return g_strdup_printf("reservation %s would take any new node of partition %s", detail,
                               name);
    case NM_REJECTION_BURST_ACCOUNT:
        return g_strdup_printf("its account is not in burst_accounts of partition %s", name);
    case NM_REJECTION_UNMARKED_PARTITION:
        return g_strdup_printf("the sizes that fit it are disabled until the NodeName lines of "
                               "partition %s in slurm.conf have Features=" NM_SITE_FEATURE
                               "; run `nodemgr doctor` for the fix",
                               name);
    case NM_REJECTION_BURST_AFTER:
        return g_strdup_printf("it waits for existing nodes until burst_after=%" PRId64
                               "s of partition %s expires",
                               rejection->limit, name);
    case NM_REJECTION_LAUNCH_DEFERRED:
        return g_strdup("nodes that were launched for it are joining, and one may still have free "
                        "resources for it");
    case NM_REJECTION_FROZEN:
        return g_strdup_printf(
            "%" PRId64 " of %" PRId64
            " nodes are unreachable although their machines are running, so nothing is launched or "
            "destroyed; check the network, or use `nodemgr retire`",
            rejection->value, rejection->limit);
    case NM_REJECTION_PAUSED:
        return g_strdup(detail);
    default:
        return NULL;
    }
}

static char *format_no_size_rejection(const nm_rejection_t *rejection,
                                      const nm_cluster_state_t *cluster)
{
    if (!rejection->subrequest)
        return g_strdup("no size fits it");
    g_autoptr(GPtrArray) offer_profiles = g_ptr_array_new();
    for (guint i = 0; i < cluster->settings->offers->len; i++) {
        nm_node_profile_t *profile = cluster->profiles->list->pdata[i];
        if (nm_strv_contains(profile->partitions, rejection->name))
            g_ptr_array_add(offer_profiles, profile);
    }
    return nm_subrequest_explain_infeasibility(rejection->subrequest, cluster->profiles,
                                               offer_profiles)
               ?: g_strdup(rejection->value ? "no on-demand size fits it, and it cannot be "
                                              "requeued; --constraint=spot allows spot nodes"
                                            : "no single provider has sizes for all its nodes");
}

static char *format_offer_rejection(const nm_rejection_t *rejection,
                                    const nm_cluster_state_t *cluster)
{
    const char *name = rejection->name, *detail = rejection->detail ?: "";
    switch (rejection->code) {
    case NM_REJECTION_INVALID_CONSTRAINT:
        return g_strdup_printf("its --constraint is malformed or longer than %d bytes",
                               NM_CONSTRAINT_MAX_BYTES);
    case NM_REJECTION_NO_SIZE:
        return format_no_size_rejection(rejection, cluster);
    case NM_REJECTION_OFFER_BACKOFF:
        return g_strdup_printf("size %s failed and will be retried (%s)", name, detail);
    case NM_REJECTION_PRICE_FACTOR:
        return g_strdup_printf("size %s failed and will be retried (%s), and the fallback size "
                               "exceeds max_price_factor=%g",
                               name, detail, cluster->settings->max_price_factor);
    case NM_REJECTION_RESERVATION_ENDED:
        return g_strdup_printf("the reservation of size %s has ended", name);
    case NM_REJECTION_RESERVATION_ENDS:
        return g_strdup_printf("the reservation of size %s ends within its time limit", name);
    default:
        return NULL;
    }
}

static char *format_fleet_limit_rejection(const nm_rejection_t *rejection)
{
    double price = nm_money_to_double(rejection->value);
    double price_limit = nm_money_to_double(rejection->limit);
    bool is_job_price = rejection->code == NM_REJECTION_OFFER_OVER_JOB_PRICE ||
                        rejection->code == NM_REJECTION_NODES_OVER_JOB_PRICE;
    const char *price_setting =
        is_job_price ? "limits.max_job_price_per_hour" : "limits.max_price_per_hour";
    switch (rejection->code) {
    case NM_REJECTION_SIZES_AT_MAX:
        return g_strdup_printf(
            "every size that fits it is at its max, such as %s with max=%" PRId64, rejection->name,
            rejection->limit);
    case NM_REJECTION_SIZE_MAX_TOO_LOW:
        return g_strdup("it needs more nodes than remain under the max of the sizes that fit it");
    case NM_REJECTION_NO_ATTAINABLE_NODE:
        return g_strdup_printf("limits.max_nodes and Slurm's MaxNodeCount allow %" PRId64
                               " nodes, which leaves none to launch for jobs",
                               MAX(rejection->limit, 0));
    case NM_REJECTION_TOO_MANY_NODES:
        return g_strdup_printf(
            "it needs %" PRId64
            " nodes, but limits.max_nodes and Slurm's MaxNodeCount leave at most %" PRId64
            " for jobs",
            rejection->value, rejection->limit);
    case NM_REJECTION_QUEUED_FOR_MAX_NODES:
        return g_strdup_printf("its launch is queued behind limits.max_nodes=%" PRId64,
                               rejection->limit);
    case NM_REJECTION_QUEUED_FOR_SLURM_NODES:
        return g_strdup_printf("its launch is queued behind Slurm's MaxNodeCount=%" PRId64,
                               rejection->limit);
    case NM_REJECTION_QUEUED_FOR_MAX_PRICE:
        return g_strdup_printf("its launch is queued behind %s=%g", price_setting, price_limit);
    case NM_REJECTION_OFFER_OVER_FLEET_PRICE:
    case NM_REJECTION_OFFER_OVER_JOB_PRICE:
        return g_strdup_printf(
            "the cheapest size that fits it, %s, costs %g per hour, more than %s=%g can ever allow",
            rejection->name, price, price_setting, price_limit);
    case NM_REJECTION_NODES_OVER_FLEET_PRICE:
    case NM_REJECTION_NODES_OVER_JOB_PRICE:
        return g_strdup_printf("its nodes would cost %g per hour, more than %s=%g can ever allow",
                               price, price_setting, price_limit);
    case NM_REJECTION_FALLBACK_OVER_JOB_PRICE:
        return g_strdup_printf("its cheapest size is at its max, and other sizes would exceed "
                               "limits.max_job_price_per_hour=%g",
                               price_limit);
    case NM_REJECTION_PRIORITY_DRAIN:
        return g_strdup("the node that it could use is being drained for a job of higher priority");
    default:
        return NULL;
    }
}

static char *format_budget_rejection(const nm_rejection_t *rejection)
{
    const char *name = rejection->name, *period = rejection->detail;
    double amount = nm_money_to_double(rejection->limit);
    switch (rejection->code) {
    case NM_REJECTION_BUDGET_SPENT:
        return g_strdup("limits.budget is spent until the end of its day or month");
    case NM_REJECTION_NO_TIME_LIMIT:
        return g_strdup_printf("it has no time limit, which %s requires on cloud nodes; give it "
                               "one with --time or `scontrol update TimeLimit=`",
                               name);
    case NM_REJECTION_OVER_BUDGET: {
        g_autofree char *uncommitted =
            rejection->value < 0
                ? g_strdup("")
                : g_strdup_printf(", %.2f uncommitted", nm_money_to_double(rejection->value));
        return g_strdup_printf("its cost at its time limit exceeds what is left of %s (%g/%s%s); a "
                               "shorter --time may fit",
                               name, amount, period, uncommitted);
    }
    case NM_REJECTION_OVER_LATER_BUDGET:
        return g_strdup_printf(
            "its cost at its time limit exceeds %s (%g/%s) in a later %s; a shorter --time may fit",
            name, amount, period, period);
    default:
        return NULL;
    }
}

char *nm_messages_format_rejection(const nm_rejection_t *rejection,
                                   const nm_cluster_state_t *cluster)
{
    char *message = format_slurm_rejection(rejection);
    if (!message)
        message = format_admission_rejection(rejection);
    if (!message)
        message = format_offer_rejection(rejection, cluster);
    if (!message)
        message = format_budget_rejection(rejection);
    return message ?: format_fleet_limit_rejection(rejection);
}

char *nm_messages_format_start_status(const nm_start_status_t *status)
{
    double price = nm_money_to_double(status->price);
    switch (status->code) {
    case NM_START_BOOTING:
        if (status->node_count == 1)
            return g_strdup_printf("a node of size %s, at %g per hour, is booting for it",
                                   status->detail, price);
        return g_strdup_printf("%d nodes at %g per hour, the first of size %s, are booting for it",
                               status->node_count, price, status->detail);
    case NM_START_CREATE_ERROR:
        return g_strdup(status->detail);
    case NM_START_CORDONED:
        return g_strdup("a cordoned node has free resources for it, and is resumed once a "
                        "competing job has started on another node");
    case NM_START_OVERDUE:
        return g_strdup_printf(
            "an existing node appears to have free resources for it, so nothing is launched; "
            "Slurm's reason is %s, and `scontrol show job` has details",
            status->detail ?: "not given");
    case NM_START_EXPECTED:
        break;
    }
    return g_strdup("an existing node has free resources for it, and Slurm has not started it yet");
}

/* Returns NULL for a code that is not the result of a failed health check. */
static char *format_health_reason(const nm_node_reason_t *reason, const nm_cluster_node_t *node)
{
    const char *detail = reason->detail;
    switch (reason->code) {
    case NM_NODE_REASON_LOST:
        return g_strdup(detail ?: "its machine is no longer running");
    case NM_NODE_REASON_UNLISTED:
        return g_strdup("its provider no longer lists it");
    case NM_NODE_REASON_CREATE_TIMEOUT:
        return g_strdup_printf(
            "the provider did not confirm its creation within timeouts.boot=%" PRId64 "s",
            reason->limit);
    case NM_NODE_REASON_BOOT_TIMEOUT:
        return g_strdup_printf(
            "its machine started but never registered with Slurm within timeouts.boot=%" PRId64
            "s; check its munge key, clock and route to the controller",
            reason->limit);
    case NM_NODE_REASON_BOOT_FAILED:
        return g_strdup_printf("its boot failed: %s", detail ?: "see its console");
    case NM_NODE_REASON_MISSING_RESOURCE:
        return g_strdup_printf("it has %" PRId64 " %s, and size %s declares %" PRId64,
                               reason->value, detail, node->offer->size, reason->limit);
    case NM_NODE_REASON_SITE_FEATURE:
        return g_strdup("it has the feature " NM_SITE_FEATURE ", which only site nodes may have");
    case NM_NODE_REASON_INVALID:
        return g_strdup_printf("Slurm marked it invalid: %s", detail ?: "no reason given");
    case NM_NODE_REASON_DOWN:
        return g_strdup_printf("Slurm marked it down: %s", detail ?: "no reason given");
    case NM_NODE_REASON_DRAINED_EXTERNALLY:
        return g_strdup_printf("it was drained in Slurm: %s", detail);
    case NM_NODE_REASON_DRAIN_TIMEOUT:
        return g_strdup_printf("it stayed drained for timeouts.drain=%" PRId64 "s: %s",
                               reason->limit, detail);
    case NM_NODE_REASON_COMPLETING_TIMEOUT:
        return g_strdup_printf("it stayed in COMPLETING for timeouts.drain=%" PRId64 "s",
                               reason->limit);
    case NM_NODE_REASON_MISSING_IN_SLURM:
        return g_strdup("Slurm no longer has its node");
    case NM_NODE_REASON_ORPHAN:
        return g_strdup("not in the ledger");
    default:
        return NULL;
    }
}

char *nm_messages_format_node_reason(const nm_node_reason_t *reason, const nm_cluster_node_t *node)
{
    switch (reason->code) {
    case NM_NODE_REASON_STORED:
        return g_strdup(node->instance->state_reason);
    case NM_NODE_REASON_INTERRUPTION_NOTICE:
        return g_strdup("the provider sent a spot interruption notice");
    case NM_NODE_REASON_DELETION_REQUESTED:
        return g_strdup(reason->detail ?: "the helper requested its deletion");
    case NM_NODE_REASON_OUTDATED:
        return g_strdup("its size was changed or removed");
    case NM_NODE_REASON_RESERVATION_ENDED:
        return g_strdup("its capacity reservation has ended");
    case NM_NODE_REASON_BUDGET_SPENT:
        return reason->detail
                   ? g_strdup_printf("the %s budget that pays for it is spent or committed",
                                     reason->detail)
                   : g_strdup("limits.budget is spent");
    case NM_NODE_REASON_UNMARKED_PARTITION:
        return g_strdup_printf("a site node of partition %s lacks the feature " NM_SITE_FEATURE,
                               reason->detail);
    case NM_NODE_REASON_OVER_SIZE_MAX:
        return g_strdup_printf("size %s exceeds its max=%" PRId64, node->offer->size,
                               reason->limit);
    case NM_NODE_REASON_OVER_MAX_NODES:
        return g_strdup_printf("the fleet exceeds limits.max_nodes=%" PRId64, reason->limit);
    case NM_NODE_REASON_OVER_MAX_PRICE:
        return g_strdup_printf("the fleet exceeds limits.max_price_per_hour=%g",
                               nm_money_to_double(reason->limit));
    case NM_NODE_REASON_IDLE:
        return g_strdup(nm_drain_reason_get_message(NM_DRAIN_IDLE));
    case NM_NODE_REASON_PRIORITY_DRAIN:
        return g_strdup(nm_drain_reason_get_message(NM_DRAIN_PRIORITY));
    case NM_NODE_REASON_CORDON:
        return g_strdup(nm_drain_reason_get_message(NM_DRAIN_CORDON));
    case NM_NODE_REASON_ABORTED_START:
        return g_strdup("Slurm could not start the job that it was launched for");
    default:
        return format_health_reason(reason, node);
    }
}

char *nm_messages_format_launch_reason(const nm_planned_launch_t *launch)
{
    switch (launch->purpose) {
    case NM_LAUNCH_FOR_JOB: {
        g_autofree char *job_id = nm_job_format_id(launch->job, launch->task_index, 1);
        return g_strconcat("job ", job_id, NULL);
    }
    case NM_LAUNCH_FOR_HOLD:
        return g_strconcat("hold ", launch->hold->name, NULL);
    case NM_LAUNCH_FOR_SIZE_MIN:
        return g_strdup("the size's min");
    case NM_LAUNCH_PREDICTIVE:
        return g_strdup_printf("job %" PRId64 " and the identical jobs expected to follow it",
                               launch->job->id);
    case NM_LAUNCH_NONE:
        break;
    }
    return NULL;
}

char *nm_messages_format_job_backoff(const nm_detected_backoff_t *backoff)
{
    const nm_job_t *job = backoff->job;
    bool is_class_backoff = backoff->type == NM_JOB_BACKOFF_NOT_STARTED;
    return g_strdup_printf(
        "Slurm left job %" PRId64 " pending (%s) although %s, so launches for %s are backing off; "
        "see `scontrol show job %" PRId64 "`",
        job->id, job->slurm_reason ?: "no reason given",
        is_class_backoff ? "an idle node appeared to fit it" : "a node launched for it was unused",
        is_class_backoff ? "identical jobs" : "this job", job->id);
}
