#include "helper/reconciler/offer_observations.h"

#include <inttypes.h>

/* A higher memory measurement replaces memory_mib only this long after memory_measured_s. */
constexpr int MEMORY_RETENTION_S = 7 * 86400;
/* boot_failure_count and node_failure_count are reset if consecutive failures are more than this
 * time apart. */
constexpr int FAILURE_RETENTION_S = 86400;
/* An offer's node_failure_count is reset once a node launched since its last failure has been busy
 * for this time. */
constexpr int RECOVERY_BUSY_S = 60;

typedef struct {
    char *offer;
    char *digest;
    int64_t memory_mib;
    int64_t memory_measured_s;
    int64_t threads_per_core;
    int64_t missing_disk_mib;
    int64_t boot_failure_count; /* boot failures since the last node admission */
    int64_t node_failure_count; /* failures of admitted nodes; see RECOVERY_BUSY_S */
    int64_t failed_s;
    /* The last failure's message; NULL if that failure opened the circuit breaker. */
    char *failure_message;
} nm_offer_observation_t;
NM_DECLARE_SCHEMA(offer_observation)

struct nm_offer_observations {
    GPtrArray *list;

    /* The fields below are not stored in the ledger. */
    nm_clock_t *clock;
    nm_journal_t *journal;
    nm_offer_table_t *offers;
    nm_backoffs_t *backoffs;
    const nm_instance_store_t *instances;
};

// clang-format off
NM_DEFINE_SCHEMA(offer_observation, "lesson",
    NM_FIELD(offer_observation, STRING, offer, "offer"),
    NM_FIELD(offer_observation, STRING, digest, "digest"),
    NM_FIELD(offer_observation, INT, memory_mib, "memory_mib"),
    NM_FIELD(offer_observation, INT, memory_measured_s, "memory_seen_s"),
    NM_FIELD(offer_observation, INT, threads_per_core, "threads_per_core"),
    NM_FIELD(offer_observation, INT, missing_disk_mib, "missing_disk_mib"),
    NM_FIELD(offer_observation, INT, boot_failure_count, "boot_failures"),
    NM_FIELD(offer_observation, INT, node_failure_count, "node_failures"),
    NM_FIELD(offer_observation, INT, failed_s, "failed_s"),
    NM_FIELD(offer_observation, STRING, failure_message, "failure"));

NM_DEFINE_STATE_SECTION(offer_observations,
    NM_FIELD(offer_observations, LIST, list, "lessons", .detail = &nm_offer_observation_schema));
// clang-format on

nm_offer_observations_t *nm_offer_observations_new(nm_global_state_t *state, nm_clock_t *clock,
                                                   nm_journal_t *journal, nm_offer_table_t *offers,
                                                   nm_backoffs_t *backoffs,
                                                   const nm_instance_store_t *instances)
{
    nm_offer_observations_t *observations = nm_global_state_load_section(state, &section_schema);
    observations->clock = clock;
    observations->journal = journal;
    observations->offers = offers;
    observations->backoffs = backoffs;
    observations->instances = instances;
    return observations;
}

void nm_offer_observations_free(nm_offer_observations_t *observations)
{
    nm_schema_free_value(&section_schema, observations);
}

void nm_offer_observations_rebuild_settings(nm_offer_observations_t *observations)
{
    nm_offer_table_t *offers = observations->offers;
    nm_offer_table_reset_settings(offers);
    for (guint i = observations->list->len; i-- > 0;) {
        const nm_offer_observation_t *observation = observations->list->pdata[i];
        const nm_offer_t *offer = nm_offer_table_find_offer(offers, observation->offer);
        if (offer && g_strcmp0(offer->digest, observation->digest) == 0) {
            nm_offer_table_override_offer_resources(offers, offer->id, observation->memory_mib,
                                                    observation->threads_per_core,
                                                    observation->missing_disk_mib);
        } else {
            nm_backoffs_remove_offer_backoffs(observations->backoffs, observation->offer,
                                              NM_FAILURE_BOOT);
            g_ptr_array_remove_index(observations->list, i);
        }
    }
    nm_offer_table_update_digest(offers);
}

/* Returns NULL for an outdated instance, which does not represent the current offer. */
static nm_offer_observation_t *find_or_add_observation(nm_offer_observations_t *observations,
                                                       const nm_managed_instance_t *managed)
{
    if (nm_instance_store_is_outdated(observations->instances, managed))
        return NULL;
    NM_EACH (nm_offer_observation_t, observation, observations->list)
        if (g_str_equal(observation->offer, managed->instance->offer))
            return observation;
    nm_offer_observation_t *observation = nm_offer_observation_new();
    observation->offer = g_strdup(managed->instance->offer);
    observation->digest = g_strdup(managed->offer_digest);
    g_ptr_array_add(observations->list, observation);
    return observation;
}

/* Keeps the minimum measured memory, so that no job is planned on memory that a node may lack. */
static void record_memory_and_threads(nm_offer_observations_t *observations,
                                      nm_offer_observation_t *observation,
                                      const nm_instance_t *instance,
                                      const nm_state_transition_t *transition)
{
    int64_t now_s = nm_clock_get_time_s(observations->clock);
    if (transition->memory_mib > 0 &&
        (!observation->memory_mib || transition->memory_mib <= observation->memory_mib ||
         now_s > observation->memory_measured_s + MEMORY_RETENTION_S)) {
        observation->memory_mib = transition->memory_mib;
        observation->memory_measured_s = now_s;
    }
    if (transition->threads_per_core > 0)
        observation->threads_per_core = transition->threads_per_core;

    const nm_offer_t *offer = nm_offer_table_find_offer(observations->offers, observation->offer);
    bool memory_differs = observation->memory_mib && observation->memory_mib != offer->usable_mib;
    bool threads_differ =
        observation->threads_per_core && observation->threads_per_core != offer->threads_per_core;
    if (memory_differs)
        nm_journal_log_event(observations->journal, "learn", instance,
                             "%s has %" PRId64 " MiB usable, not %" PRId64, offer->id,
                             observation->memory_mib, offer->usable_mib);
    if (memory_differs || threads_differ)
        nm_offer_observations_rebuild_settings(observations);
}

/* Keeps the latest DISK_MIB, not the minimum, because changing Slurm's TmpFS does not change the
 * offer's digest and so does not discard OBSERVATION. */
static void record_disk(nm_offer_observations_t *observations, nm_offer_observation_t *observation,
                        const nm_instance_t *instance, int64_t disk_mib)
{
    const nm_offer_t *offer = nm_offer_table_find_offer(observations->offers, observation->offer);
    int64_t missing_mib = offer->disk_mib - CLAMP(disk_mib, 0, offer->disk_mib);
    if (missing_mib == observation->missing_disk_mib)
        return;
    observation->missing_disk_mib = missing_mib;
    nm_journal_log_event(observations->journal, "learn", instance,
                         "%s has %" PRId64 " MiB of temporary disk", offer->id, disk_mib);
    nm_offer_observations_rebuild_settings(observations);
}

static int64_t get_breaker_threshold(const nm_offer_observations_t *observations)
{
    return nm_offer_table_get_config(observations->offers)->breaker_failures;
}

void nm_offer_observations_record_failure(nm_offer_observations_t *observations,
                                          nm_managed_instance_t *managed, const char *reason)
{
    nm_offer_observation_t *observation = find_or_add_observation(observations, managed);
    if (!observation || managed->failed)
        return;
    managed->failed = true;
    int64_t now_s = nm_clock_get_time_s(observations->clock);
    if (now_s > observation->failed_s + FAILURE_RETENTION_S)
        observation->boot_failure_count = observation->node_failure_count = 0;
    observation->failed_s = now_s;
    int64_t failure_count =
        managed->admitted ? ++observation->node_failure_count : ++observation->boot_failure_count;
    reason = reason ?: "no reason given";
    g_clear_pointer(&observation->failure_message, g_free);
    if (failure_count < get_breaker_threshold(observations)) {
        observation->failure_message = g_strconcat("a node failed: ", reason, NULL);
        return;
    }
    g_autofree char *message =
        g_strdup_printf("%" PRId64 " nodes failed; the last: %s", failure_count, reason);
    nm_backoffs_record_failure(observations->backoffs, observation->offer, NULL, NM_FAILURE_BOOT, 0,
                               message);
}

/* FAILURE_COUNT points to OBSERVATION's boot_failure_count or node_failure_count. Closes the
 * circuit breaker unless the other count is at least backoff.breaker_failures. */
static void reset_failure_count(nm_offer_observations_t *observations,
                                nm_offer_observation_t *observation, int64_t *failure_count)
{
    if (*failure_count > 0)
        nm_journal_mark_dirty(observations->journal);
    *failure_count = 0;
    if (MAX(observation->boot_failure_count, observation->node_failure_count) <
        get_breaker_threshold(observations))
        nm_backoffs_remove_offer_backoffs(observations->backoffs, observation->offer,
                                          NM_FAILURE_BOOT);
}

void nm_offer_observations_check_recovery(nm_offer_observations_t *observations)
{
    const GPtrArray *instances = nm_instance_store_get_instances(observations->instances);
    NM_EACH (nm_offer_observation_t, observation, observations->list) {
        NM_EACH (const nm_managed_instance_t, managed, instances) {
            const nm_instance_t *instance = managed->instance;
            if (!observation->node_failure_count)
                break;
            int64_t recovered_s = instance->state_since_s + RECOVERY_BUSY_S - instance->busy_s;
            if (managed->state == NM_INSTANCE_BUSY && !managed->failed &&
                instance->requested_s >= observation->failed_s &&
                g_str_equal(instance->offer, observation->offer) &&
                !nm_instance_store_is_outdated(observations->instances, managed) &&
                nm_clock_check_deadline(observations->clock, recovered_s))
                reset_failure_count(observations, observation, &observation->node_failure_count);
        }
    }
}

void nm_offer_observations_record_transition(nm_offer_observations_t *observations,
                                             nm_managed_instance_t *managed,
                                             const nm_state_transition_t *transition)
{
    nm_offer_observation_t *observation = find_or_add_observation(observations, managed);
    if (!observation)
        return;
    record_memory_and_threads(observations, observation, managed->instance, transition);
    if (transition->memory_mib > 0)
        record_disk(observations, observation, managed->instance, transition->disk_mib);
    if (transition->failure)
        nm_offer_observations_record_failure(observations, managed, transition->reason);
    else if (!managed->admitted && (transition->to == NM_IDLE || transition->to == NM_BUSY))
        reset_failure_count(observations, observation, &observation->boot_failure_count);
}

void nm_offer_observations_list_failures(const nm_offer_observations_t *observations,
                                         int64_t since_s, GPtrArray *backoffs)
{
    NM_EACH (const nm_offer_observation_t, observation, observations->list) {
        nm_offer_backoff_t backoff = {.offer = observation->offer,
                                      .failure_type = NM_FAILURE_BOOT,
                                      .message = observation->failure_message,
                                      .failed_s = observation->failed_s,
                                      .until_s = observation->failed_s};
        if (observation->failure_message && observation->failed_s > since_s)
            g_ptr_array_add(backoffs, nm_offer_backoff_copy(&backoff));
    }
}
