#include "helper/reconciler/backoffs.h"

#include <inttypes.h>

#include "helper/reconciler/retry_delay.h"

/* An offer backoff is retained after its until_s: for BREAKER_RETENTION_S if it belongs to the
 * circuit breaker, and otherwise for RETENTION_FACTOR times its initial delay. */
constexpr int BREAKER_RETENTION_S = 86400;
constexpr int RETENTION_FACTOR = 10;

struct nm_backoffs {
    GPtrArray *offer_backoffs;
    GPtrArray *job_backoffs;

    /* The fields below are not stored in the ledger. */
    nm_clock_t *clock;
    nm_journal_t *journal;
    const nm_offer_table_t *offers;
};

// clang-format off
NM_DEFINE_STATE_SECTION(backoffs,
    NM_FIELD(backoffs, LIST, offer_backoffs, "backoffs", .detail = &nm_offer_backoff_schema),
    NM_FIELD(backoffs, LIST, job_backoffs, "refusals", .detail = &nm_job_backoff_schema));
// clang-format on

nm_backoffs_t *nm_backoffs_new(nm_global_state_t *state, nm_clock_t *clock, nm_journal_t *journal,
                               const nm_offer_table_t *offers)
{
    nm_backoffs_t *backoffs = nm_global_state_load_section(state, &section_schema);
    backoffs->clock = clock;
    backoffs->journal = journal;
    backoffs->offers = offers;
    return backoffs;
}

void nm_backoffs_free(nm_backoffs_t *backoffs)
{
    nm_schema_free_value(&section_schema, backoffs);
}

static int64_t get_initial_delay_s(const nm_backoffs_t *backoffs, nm_failure_type_t type)
{
    const nm_config_t *config = nm_offer_table_get_config(backoffs->offers);
    return type == NM_FAILURE_BOOT ? config->breaker_backoff_s : config->capacity_backoff_s;
}

static int64_t get_job_delay_s(const nm_backoffs_t *backoffs, const nm_job_backoff_t *backoff)
{
    return nm_retry_compute_backoff_s(nm_offer_table_get_config(backoffs->offers)->job_backoff_s,
                                      backoff->failure_count);
}

static nm_offer_backoff_t *find_or_add_backoff(nm_backoffs_t *backoffs, const char *offer_id,
                                               const char *zone, nm_failure_type_t type,
                                               int64_t min_node_count)
{
    NM_EACH (nm_offer_backoff_t, backoff, backoffs->offer_backoffs)
        if (backoff->failure_type == type && backoff->min_node_count == min_node_count &&
            !g_strcmp0(backoff->offer, offer_id) && !g_strcmp0(backoff->zone, zone))
            return backoff;
    nm_offer_backoff_t *backoff = nm_offer_backoff_new();
    backoff->offer = g_strdup(offer_id);
    backoff->zone = g_strdup(zone);
    backoff->failure_type = type;
    backoff->min_node_count = min_node_count;
    backoff->probing = type == NM_FAILURE_BOOT;
    g_ptr_array_add(backoffs->offer_backoffs, backoff);
    return backoff;
}

void nm_backoffs_record_failure(nm_backoffs_t *backoffs, const char *offer_id, const char *zone,
                                nm_failure_type_t type, int64_t node_count, const char *message)
{
    int64_t now_s = nm_clock_get_time_s(backoffs->clock);
    nm_offer_backoff_t *backoff =
        find_or_add_backoff(backoffs, offer_id, zone, type, node_count > 1 ? node_count : 0);
    nm_string_replace_value(&backoff->message, message);
    backoff->failed_s = now_s;
    nm_journal_record_change(backoffs->journal);
    /* Concurrent calls fail together, so a failure before until_s does not increment
     * failure_count. */
    if (backoff->until_s > now_s)
        return;
    int64_t delay_s =
        nm_retry_compute_backoff_s(get_initial_delay_s(backoffs, type), ++backoff->failure_count);
    backoff->until_s = now_s + delay_s;
    nm_journal_log_event(
        backoffs->journal, "backoff", NULL, "%s%s%s is retried in %" PRId64 " s (%s): %s", offer_id,
        zone ? " in " : "", zone ?: "", delay_s, nm_failure_type_names[type], message);
}

void nm_backoffs_record_cloud_error(nm_backoffs_t *backoffs, const char *offer_id, const char *zone,
                                    int64_t node_count, const GError *error)
{
    const char *message = error->message;
    if (error->code == NM_CLOUD_CAPACITY)
        nm_backoffs_record_failure(backoffs, offer_id, zone, NM_FAILURE_CAPACITY, node_count,
                                   message);
    else if (error->code == NM_CLOUD_QUOTA)
        nm_backoffs_record_failure(backoffs, offer_id, NULL, NM_FAILURE_QUOTA, node_count, message);
    else
        nm_backoffs_record_failure(backoffs, offer_id, NULL, NM_FAILURE_PROVIDER, 0, message);
}

void nm_backoffs_demote_spot_offer(nm_backoffs_t *backoffs, const nm_instance_t *instance,
                                   const char *message)
{
    const nm_offer_t *offer = nm_offer_table_find_offer(backoffs->offers, instance->offer);
    if (!offer || !offer->spot)
        return;
    int64_t now_s = nm_clock_get_time_s(backoffs->clock);
    nm_offer_backoff_t *backoff =
        find_or_add_backoff(backoffs, offer->id, instance->zone, NM_FAILURE_CAPACITY, 0);
    if (backoff->until_s > now_s)
        return;
    nm_string_replace_value(&backoff->message, message);
    backoff->failed_s = backoff->until_s = now_s;
    nm_journal_record_change(backoffs->journal);
}

void nm_backoffs_release_capacity(nm_backoffs_t *backoffs, const nm_instance_t *instance)
{
    NM_EACH (nm_offer_backoff_t, backoff, backoffs->offer_backoffs) {
        const nm_offer_t *offer = nm_offer_table_find_offer(backoffs->offers, backoff->offer);
        if (!offer)
            continue;
        bool frees_quota = backoff->failure_type == NM_FAILURE_QUOTA &&
                           !g_strcmp0(offer->provider, instance->provider);
        bool frees_capacity = backoff->failure_type == NM_FAILURE_CAPACITY && !instance->lost &&
                              g_str_equal(offer->id, instance->offer);
        if (frees_quota || frees_capacity)
            backoff->until_s = MIN(backoff->until_s, nm_clock_get_time_s(backoffs->clock));
    }
}

void nm_backoffs_remove_offer_backoffs(nm_backoffs_t *backoffs, const char *offer_id,
                                       nm_failure_type_t type)
{
    for (guint i = backoffs->offer_backoffs->len; i-- > 0;) {
        const nm_offer_backoff_t *backoff = backoffs->offer_backoffs->pdata[i];
        if (backoff->failure_type == type && (!offer_id || !g_strcmp0(backoff->offer, offer_id))) {
            g_ptr_array_remove_index(backoffs->offer_backoffs, i);
            nm_journal_record_change(backoffs->journal);
        }
    }
}

const nm_offer_backoff_t *nm_backoffs_find_active_backoff(const nm_backoffs_t *backoffs,
                                                          const char *offer_id, const char *zone,
                                                          int64_t node_count)
{
    int64_t now_s = nm_clock_get_time_s(backoffs->clock);
    NM_EACH (const nm_offer_backoff_t, backoff, backoffs->offer_backoffs)
        if (backoff->until_s > now_s && !g_strcmp0(backoff->offer, offer_id) &&
            nm_offer_backoff_covers_launch(backoff, zone, node_count))
            return backoff;
    return NULL;
}

bool nm_backoffs_is_probing(const nm_backoffs_t *backoffs, const char *offer_id)
{
    NM_EACH (const nm_offer_backoff_t, backoff, backoffs->offer_backoffs)
        if (backoff->probing && g_str_equal(backoff->offer, offer_id))
            return true;
    return false;
}

static nm_job_backoff_t *find_or_add_job_backoff(nm_backoffs_t *backoffs, const char *job_class_key)
{
    NM_EACH (nm_job_backoff_t, backoff, backoffs->job_backoffs)
        if (!g_strcmp0(backoff->job_class_key, job_class_key))
            return backoff;
    nm_job_backoff_t *backoff = nm_job_backoff_new();
    backoff->job_class_key = g_strdup(job_class_key);
    g_ptr_array_add(backoffs->job_backoffs, backoff);
    return backoff;
}

void nm_backoffs_record_job_backoff(nm_backoffs_t *backoffs, const nm_job_backoff_t *requested)
{
    int64_t now_s = nm_clock_get_time_s(backoffs->clock);
    nm_job_backoff_t *backoff = find_or_add_job_backoff(backoffs, requested->job_class_key);
    if (backoff->until_s > now_s)
        return;
    nm_string_replace_value(&backoff->message, requested->message ?: "");
    backoff->failure_count++;
    backoff->until_s = now_s + get_job_delay_s(backoffs, backoff);
    nm_journal_log_event(backoffs->journal, "refusal", NULL, "%s", backoff->message);
    nm_journal_record_change(backoffs->journal);
}

static void remove_backoff_if_expired(nm_backoffs_t *backoffs, GPtrArray *list, guint index,
                                      int64_t expiry_s)
{
    if (!nm_clock_check_deadline(backoffs->clock, expiry_s))
        return;
    g_ptr_array_remove_index(list, index);
    nm_journal_record_change(backoffs->journal);
}

/* A backoff is retained after until_s so that its failure_count persists during the retry, which
 * can take up to timeouts.boot to fail. */
void nm_backoffs_remove_expired_backoffs(nm_backoffs_t *backoffs)
{
    for (guint i = backoffs->offer_backoffs->len; i-- > 0;) {
        const nm_offer_backoff_t *backoff = backoffs->offer_backoffs->pdata[i];
        int64_t retention_s =
            backoff->probing
                ? BREAKER_RETENTION_S
                : RETENTION_FACTOR * get_initial_delay_s(backoffs, backoff->failure_type);
        remove_backoff_if_expired(backoffs, backoffs->offer_backoffs, i,
                                  backoff->until_s + retention_s);
    }
    int64_t boot_timeout_s = nm_offer_table_get_settings(backoffs->offers)->boot_timeout_s;
    for (guint i = backoffs->job_backoffs->len; i-- > 0;) {
        const nm_job_backoff_t *backoff = backoffs->job_backoffs->pdata[i];
        int64_t retention_s = 2 * boot_timeout_s + get_job_delay_s(backoffs, backoff);
        remove_backoff_if_expired(backoffs, backoffs->job_backoffs, i,
                                  backoff->until_s + retention_s);
    }
}

void nm_backoffs_clear(nm_backoffs_t *backoffs)
{
    g_ptr_array_set_size(backoffs->offer_backoffs, 0);
    g_ptr_array_set_size(backoffs->job_backoffs, 0);
    nm_journal_record_change(backoffs->journal);
}

void nm_backoffs_shift_times(nm_backoffs_t *backoffs, int64_t step_s)
{
    NM_EACH (nm_offer_backoff_t, backoff, backoffs->offer_backoffs)
        backoff->until_s += step_s;
    NM_EACH (nm_job_backoff_t, backoff, backoffs->job_backoffs)
        backoff->until_s += step_s;
}

const GPtrArray *nm_backoffs_get_offer_backoffs(const nm_backoffs_t *backoffs)
{
    return backoffs->offer_backoffs;
}

const GPtrArray *nm_backoffs_get_job_backoffs(const nm_backoffs_t *backoffs)
{
    return backoffs->job_backoffs;
}
