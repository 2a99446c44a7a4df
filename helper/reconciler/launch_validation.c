#include "helper/reconciler/launch_validation.h"

#include <inttypes.h>

#include "shared/policy/fleet_limits.h"

typedef enum {
    REJECTION_NONE,
    REJECTION_STALE_LISTING,
    REJECTION_NO_LIMIT_SET,
    REJECTION_MAX_NODES,
    REJECTION_MAX_PRICE,
    REJECTION_SIZE_MAX,
    REJECTION_MAX_JOB_PRICE,
    REJECTION_MIXED_PROVIDERS,
    REJECTION_PROBE_IN_PROGRESS,
} rejection_type_t;

typedef struct {
    rejection_type_t type;
    char *message; /* owned; NULL for REJECTION_NONE */
} rejection_t;

struct nm_launch_validation {
    nm_journal_t *journal;
    const nm_provider_pool_t *providers;
    const nm_offer_table_t *offers;
    const nm_backoffs_t *backoffs;
    nm_instance_store_t *instances;
    /* The last rejection type in the previous fleet update; a repeated type is not logged. */
    rejection_type_t last_rejection;
};

nm_launch_validation_t *nm_launch_validation_new(nm_journal_t *journal,
                                                 const nm_provider_pool_t *providers,
                                                 const nm_offer_table_t *offers,
                                                 const nm_backoffs_t *backoffs,
                                                 nm_instance_store_t *instances)
{
    nm_launch_validation_t *validation = g_new(nm_launch_validation_t, 1);
    *validation =
        (nm_launch_validation_t){journal, providers, offers, backoffs, instances, REJECTION_NONE};
    return validation;
}

G_GNUC_PRINTF(2, 3)
static rejection_t format_rejection(rejection_type_t type, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    rejection_t rejection = {type, g_strdup_vprintf(format, arguments)};
    va_end(arguments);
    return rejection;
}

static const nm_offer_t *find_offer(const nm_launch_validation_t *validation,
                                    const nm_launch_t *launch)
{
    return nm_offer_table_find_offer(validation->offers, launch->offer);
}

/* Returns a stopped instance that can be restarted for LAUNCH, or NULL. */
static nm_managed_instance_t *find_stopped_instance(const nm_launch_validation_t *validation,
                                                    const nm_launch_t *launch)
{
    if (launch->gang || !find_offer(validation, launch)->stop_when_idle)
        return NULL;
    const GPtrArray *instances = nm_instance_store_get_instances(validation->instances);
    NM_EACH (nm_managed_instance_t, managed, instances) {
        const nm_instance_t *instance = managed->instance;
        if (managed->state == NM_INSTANCE_STOPPED && !instance->deletion_requested &&
            g_str_equal(instance->offer, launch->offer) &&
            (!launch->zone || !g_strcmp0(launch->zone, instance->zone)) &&
            !nm_instance_store_is_outdated(validation->instances, managed) &&
            nm_provider_client_is_fresh(managed->client) &&
            !nm_backoffs_find_active_backoff(validation->backoffs, instance->offer, instance->zone,
                                             1))
            return managed;
    }
    return NULL;
}

/* True if OFFER's circuit breaker allows one probe, and an instance of OFFER has yet to join. */
static bool is_probe_in_progress(const nm_launch_validation_t *validation, const nm_offer_t *offer)
{
    if (!nm_backoffs_is_probing(validation->backoffs, offer->id))
        return false;
    const GPtrArray *instances = nm_instance_store_get_instances(validation->instances);
    NM_EACH (const nm_managed_instance_t, managed, instances) {
        nm_state_t state = nm_instance_state_get_external(managed->state);
        if ((state == NM_REQUESTED || state == NM_BOOTING) &&
            !managed->instance->deletion_protected &&
            g_str_equal(managed->instance->offer, offer->id) &&
            !nm_instance_store_is_outdated(validation->instances, managed))
            return true;
    }
    return false;
}

/* Checks GROUP against limits.max_job_price_per_hour. A launch without job shares is accepted;
 * launches for a capacity hold, for a size's `min` or from an older plugin have none. */
static rejection_t check_job_price(const nm_settings_t *settings, const GPtrArray *group)
{
    if (settings->max_job_price == NM_UNLIMITED)
        return (rejection_t){};
    nm_money_t price = nm_fleet_limits_get_max_job_price(settings, group);
    if (nm_fleet_limits_is_job_price_allowed(settings, price))
        return (rejection_t){};
    return format_rejection(REJECTION_MAX_JOB_PRICE,
                            "a job's price of %g would exceed limits.max_job_price_per_hour=%g",
                            nm_money_to_double(price), nm_money_to_double(settings->max_job_price));
}

/* USAGE must already include the launches of GROUP. */
static rejection_t check_launch_group(const nm_launch_validation_t *validation,
                                      const GPtrArray *group, const nm_fleet_usage_t *usage)
{
    static const rejection_type_t limit_rejections[] = {
        [NM_FLEET_LIMIT_NODES] = REJECTION_MAX_NODES,
        [NM_FLEET_LIMIT_PRICE] = REJECTION_MAX_PRICE,
        [NM_FLEET_LIMIT_SIZE_MAX] = REJECTION_SIZE_MAX,
    };
    const nm_settings_t *settings = nm_offer_table_get_settings(validation->offers);
    nm_fleet_limits_t limits = nm_settings_get_fleet_limits(settings);
    const char *provider = find_offer(validation, group->pdata[0])->provider;
    const nm_provider_client_t *client =
        nm_provider_pool_find_client_by_name(validation->providers, provider);
    if (!client || !nm_provider_client_is_fresh(client))
        return format_rejection(REJECTION_STALE_LISTING, "the listing of provider %s is stale",
                                provider);
    if (nm_provider_client_get_provider(client)->driver->is_billable &&
        limits.max_nodes == NM_UNLIMITED && limits.max_price == NM_UNLIMITED)
        return format_rejection(
            REJECTION_NO_LIMIT_SET,
            "provider %s is billable, and needs limits.max_nodes or limits.max_price_per_hour",
            provider);

    NM_EACH (const nm_launch_t, launch, group) {
        const nm_offer_t *offer = find_offer(validation, launch);
        nm_fleet_limit_t limit = nm_fleet_limits_find_exceeded_limit(&limits, usage, offer);
        if (limit != NM_FLEET_LIMIT_NONE)
            return (rejection_t){limit_rejections[limit],
                                 nm_fleet_limits_format_violation(&limits, usage, limit, offer)};
        if (!g_str_equal(offer->provider, provider))
            return format_rejection(REJECTION_MIXED_PROVIDERS,
                                    "one job's nodes must have one provider, got %s and %s",
                                    provider, offer->provider);
        if (is_probe_in_progress(validation, offer))
            return format_rejection(REJECTION_PROBE_IN_PROGRESS,
                                    "%s has failed to boot, and a probe node is already booting",
                                    offer->id);
    }
    return check_job_price(settings, group);
}

/* Restarts STOPPED, or queues a new instance if STOPPED is NULL. */
static void accept_launch(nm_launch_validation_t *validation, const nm_launch_t *launch,
                          nm_managed_instance_t *stopped)
{
    nm_instance_store_t *instances = validation->instances;
    const char *reason = launch->reason ?: "requested";
    nm_managed_instance_t *managed = stopped;
    if (!managed) {
        const nm_offer_t *offer = find_offer(validation, launch);
        nm_provider_client_t *client =
            nm_provider_pool_find_client_by_name(validation->providers, offer->provider);
        managed = nm_instance_store_create_instance(instances, client, offer, reason);
        if (launch->gang)
            managed->gang = g_strdup_printf("%s@%" PRId64, launch->gang,
                                            nm_instance_store_get_epoch(instances));
        managed->zone_pinned = launch->zone;
        managed->instance->zone = g_strdup(launch->zone);
        nm_journal_log_event(validation->journal, "launch", managed->instance, "%s", reason);
    }
    managed->instance->weight = launch->weight;
    managed->instance->job = launch->job;
    managed->owner.uid = launch->uid;
    nm_string_replace_value(&managed->owner.user, launch->user);
    nm_string_replace_value(&managed->owner.account, launch->account);
    nm_string_replace_value(&managed->owner.parent_accounts, launch->parent_accounts);
    nm_instance_store_apply_event(instances, managed, NM_EVENT_LAUNCH_ACCEPTED, reason);
}

/* Accepts all launches of GROUP and adds them to USAGE, or rejects all without changing USAGE. */
static rejection_t accept_launch_group(nm_launch_validation_t *validation, const GPtrArray *group,
                                       nm_fleet_usage_t *usage)
{
    /* Only a launch without a gang can restart a stopped instance. In USAGE, the offer's price then
     * replaces that instance's disk price. */
    nm_managed_instance_t *stopped = find_stopped_instance(validation, group->pdata[0]);
    if (stopped)
        nm_fleet_usage_remove_instance(usage, stopped->instance, NM_PRICING_CURRENT);
    NM_EACH (const nm_launch_t, launch, group)
        nm_fleet_usage_add_launch(usage, find_offer(validation, launch));

    rejection_t rejection = check_launch_group(validation, group, usage);
    if (rejection.type == REJECTION_NONE) {
        NM_EACH (const nm_launch_t, launch, group)
            accept_launch(validation, launch, stopped);
        return rejection;
    }
    NM_EACH (const nm_launch_t, launch, group)
        nm_fleet_usage_remove_launch(usage, find_offer(validation, launch));
    if (stopped)
        nm_fleet_usage_add_instance(usage, stopped->instance, NM_PRICING_CURRENT);
    return rejection;
}

/* Returns a new list with one list of launches for each gang and for each launch without a gang. */
static GPtrArray *group_launches_by_gang(const GPtrArray *launches)
{
    GPtrArray *groups = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    g_autoptr(GHashTable) groups_by_gang = g_hash_table_new(g_str_hash, g_str_equal);
    NM_EACH (nm_launch_t, launch, launches) {
        GPtrArray *group = launch->gang ? g_hash_table_lookup(groups_by_gang, launch->gang) : NULL;
        if (!group)
            g_ptr_array_add(groups, group = g_ptr_array_new());
        if (launch->gang)
            g_hash_table_insert(groups_by_gang, launch->gang, group);
        g_ptr_array_add(group, launch);
    }
    return groups;
}

static bool has_unknown_offer(const nm_launch_validation_t *validation, const GPtrArray *group)
{
    NM_EACH (const nm_launch_t, launch, group)
        if (!find_offer(validation, launch))
            return true;
    return false;
}

int nm_launch_validation_accept_launches(nm_launch_validation_t *validation,
                                         const GPtrArray *launches)
{
    g_autoptr(nm_fleet_usage_t) usage = nm_fleet_usage_new();
    const GPtrArray *instances = nm_instance_store_get_instances(validation->instances);
    NM_EACH (const nm_managed_instance_t, managed, instances)
        if (!nm_managed_instance_is_deleted(managed))
            nm_fleet_usage_add_instance(usage, managed->instance, NM_PRICING_CURRENT);

    int accepted_count = 0;
    rejection_t last_rejection = {};
    g_autoptr(GPtrArray) groups = group_launches_by_gang(launches);
    NM_EACH (const GPtrArray, group, groups) {
        if (has_unknown_offer(validation, group))
            continue;
        rejection_t rejection = accept_launch_group(validation, group, usage);
        if (rejection.type == REJECTION_NONE) {
            accepted_count += (int)group->len;
        } else {
            g_free(last_rejection.message);
            last_rejection = rejection;
        }
    }
    if (last_rejection.type != REJECTION_NONE && last_rejection.type != validation->last_rejection)
        nm_journal_log_event(validation->journal, "refuse", NULL, "launch rejected: %s",
                             last_rejection.message);
    validation->last_rejection = last_rejection.type;
    g_free(last_rejection.message);
    return accepted_count;
}
