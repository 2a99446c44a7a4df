#include "helper/reconciler/idle_timeout.h"

#include "shared/model/fleet.h"

/* The candidate timeouts as multiples of the billed boot time, longest first. */
static const double candidate_factors[] = {1, 0.5, 0.25, 0.1, 0};
constexpr size_t CANDIDATE_COUNT = G_N_ELEMENTS(candidate_factors);
constexpr int MIN_TIMEOUT_S = 5;
constexpr int DEFAULT_TIMEOUT_S = 60; /* used until an offer has MIN_PERIOD_COUNT idle periods */
constexpr int MIN_PERIOD_COUNT = 4;

/* The cost of a premature retirement, as a multiple of the billed boot time. It is below 1 because
 * jobs that wait for a boot also use resources that other jobs free, so they need fewer new
 * nodes. */
constexpr double RELAUNCH_COST_FACTOR = 0.75;
/* Each candidate's cost decays by 1/DECAY_PERIOD_COUNT per idle period, so about this many recent
 * periods determine the estimate. */
constexpr int DECAY_PERIOD_COUNT = 32;

typedef struct {
    GArray *open_start_times; /* int64_t start times of the open periods, oldest first */
    int64_t period_count;
    double costs[CANDIDATE_COUNT];
} idle_history_t;

struct nm_idle_timeout {
    int64_t boot_s;

    /* The fields below are not stored in the ledger. */
    const nm_clock_t *clock;
    GHashTable *histories; /* offer id -> idle_history_t */
};

NM_DEFINE_STATE_SECTION(idle_timeout, NM_FIELD(idle_timeout, INT, boot_s, "boot_s"));

static void free_history(void *data)
{
    idle_history_t *history = data;
    g_array_unref(history->open_start_times);
    g_free(history);
}

nm_idle_timeout_t *nm_idle_timeout_new(nm_global_state_t *state, const nm_clock_t *clock)
{
    nm_idle_timeout_t *estimator = nm_global_state_load_section(state, &section_schema);
    estimator->clock = clock;
    estimator->histories = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_history);
    return estimator;
}

void nm_idle_timeout_free(nm_idle_timeout_t *estimator)
{
    g_hash_table_unref(estimator->histories);
    nm_schema_free_value(&section_schema, estimator);
}

void nm_idle_timeout_record_boot(nm_idle_timeout_t *estimator, int64_t requested_s)
{
    int64_t boot_s = MAX(nm_clock_get_time_s(estimator->clock) - requested_s, 1);
    estimator->boot_s = estimator->boot_s ? (3 * estimator->boot_s + boot_s + 2) / 4 : boot_s;
}

int64_t nm_idle_timeout_get_boot_s(const nm_idle_timeout_t *estimator)
{
    return estimator->boot_s;
}

static int64_t get_candidate_timeout_s(const nm_idle_timeout_t *estimator, size_t index)
{
    double timeout_s = candidate_factors[index] * (double)nm_get_billed_boot_s(estimator->boot_s);
    return MAX((int64_t)timeout_s, MIN_TIMEOUT_S);
}

static int64_t get_period_length_s(const nm_idle_timeout_t *estimator,
                                   const idle_history_t *history, guint index)
{
    return nm_clock_get_time_s(estimator->clock) -
           g_array_index(history->open_start_times, int64_t, index);
}

static void close_period(const nm_idle_timeout_t *estimator, idle_history_t *history, guint index)
{
    int64_t length_s = get_period_length_s(estimator, history, index);
    g_array_remove_index(history->open_start_times, index);
    if (length_s <= MIN_TIMEOUT_S)
        return;
    history->period_count++;
    double relaunch_s = RELAUNCH_COST_FACTOR * (double)nm_get_billed_boot_s(estimator->boot_s);
    for (size_t i = 0; i < CANDIDATE_COUNT; i++) {
        int64_t timeout_s = get_candidate_timeout_s(estimator, i);
        double cost = length_s <= timeout_s ? (double)length_s : (double)timeout_s + relaunch_s;
        history->costs[i] += cost - history->costs[i] / DECAY_PERIOD_COUNT;
    }
}

/* Returns OFFER_ID's idle history, which is added if missing. Closes the idle periods that exceed
 * the longest candidate timeout, because their cost is final. */
static idle_history_t *refresh_idle_history(nm_idle_timeout_t *estimator, const char *offer_id)
{
    idle_history_t *history = g_hash_table_lookup(estimator->histories, offer_id);
    if (!history) {
        history = g_new0(idle_history_t, 1);
        history->open_start_times = g_array_new(false, false, sizeof(int64_t));
        g_hash_table_insert(estimator->histories, g_strdup(offer_id), history);
    }
    while (history->open_start_times->len &&
           get_period_length_s(estimator, history, 0) > get_candidate_timeout_s(estimator, 0))
        close_period(estimator, history, 0);
    return history;
}

void nm_idle_timeout_begin_period(nm_idle_timeout_t *estimator, const char *offer_id)
{
    int64_t now_s = nm_clock_get_time_s(estimator->clock);
    g_array_append_val(refresh_idle_history(estimator, offer_id)->open_start_times, now_s);
}

void nm_idle_timeout_end_period(nm_idle_timeout_t *estimator, const char *offer_id)
{
    idle_history_t *history = refresh_idle_history(estimator, offer_id);
    if (history->open_start_times->len)
        close_period(estimator, history, history->open_start_times->len - 1);
}

int64_t nm_idle_timeout_get_estimate_s(nm_idle_timeout_t *estimator, const char *offer_id)
{
    const idle_history_t *history = refresh_idle_history(estimator, offer_id);
    if (history->period_count < MIN_PERIOD_COUNT)
        return DEFAULT_TIMEOUT_S;
    size_t best_index = 0;
    for (size_t i = 1; i < CANDIDATE_COUNT; i++)
        if (history->costs[i] < history->costs[best_index])
            best_index = i;
    return get_candidate_timeout_s(estimator, best_index);
}
