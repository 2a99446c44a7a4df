#include "helper/reconciler/chargeback.h"

constexpr int STATE_ROW = -1; /* separate from row 0, which every commit rewrites */
constexpr int SETTLE_INTERVAL_S = 300;
/* When the totals are recomputed from the history, the cost of the last INITIAL_UNSETTLED_S stays
 * unsettled, so that any boot in progress can still be attributed. */
constexpr int INITIAL_UNSETTLED_S = 3600;

typedef struct {
    int64_t settled_s;
    /* The start of the day and of the month that the costs in `payers` cover. */
    int64_t period_start_s[NM_PERIOD_COUNT];
    GPtrArray *payers;
    GPtrArray *job_runs;
    GPtrArray *job_costs;
} nm_chargeback_state_t;
NM_DECLARE_SCHEMA(chargeback_state)

// clang-format off
NM_DEFINE_SCHEMA(chargeback_state, "chargeback",
    NM_FIELD(chargeback_state, INT, settled_s, "settled_s"),
    NM_FIELD(chargeback_state, INT, period_start_s[NM_PERIOD_DAY], "day_start_s"),
    NM_FIELD(chargeback_state, INT, period_start_s[NM_PERIOD_MONTH], "month_start_s"),
    NM_FIELD(chargeback_state, LIST, payers, "payers", .detail = &nm_payer_spending_schema),
    NM_FIELD(chargeback_state, LIST, job_runs, "job_runs", .detail = &nm_job_run_schema),
    NM_FIELD(chargeback_state, LIST, job_costs, "job_costs", .detail = &nm_job_cost_schema));
// clang-format on

struct nm_chargeback {
    nm_ledger_t *ledger;
    nm_journal_t *journal;
    const nm_billing_time_t *time;
    nm_chargeback_state_t *state;
    nm_payer_table_t *payers;
    nm_job_costs_t *job_costs;
    GHashTable *timelines_by_node;
    /* The named_timeline_t of each node. Iterating this array instead of timelines_by_node makes
     * the order of job costs reproducible. */
    GPtrArray *timelines;

    int64_t known_s; /* all job starts and ends before this time have been reported */
    int64_t next_settle_s;
    /* The time up to which the payers' `unsettled` costs are computed; 0 if they are stale. */
    int64_t unsettled_through_s;
    /* Job costs were acknowledged, so the next settlement must store `state`. */
    bool has_changes;
    bool is_state_dirty;
};

typedef struct {
    char *node;
    nm_node_timeline_t *timeline;
} named_timeline_t;

/* The arguments for recomputing the settled totals from the ledger's history. */
typedef struct {
    nm_chargeback_t *chargeback;
    int64_t from_s;
    /* The price correction to apply to the totals, or NULL to add the history's entire cost. */
    const nm_price_correction_t *correction;
} recount_t;

static void free_named_timeline(void *value)
{
    named_timeline_t *named = value;
    nm_node_timeline_free(named->timeline);
    g_free(named->node);
    g_free(named);
}

/* Returns an empty state if STATE_ROW is missing or corrupt. */
static nm_chargeback_state_t *read_state(nm_ledger_t *ledger)
{
    g_autoptr(json_object) row = ledger ? nm_ledger_read_state_row(ledger, STATE_ROW) : NULL;
    nm_chargeback_state_t *state = nm_schema_decode_json(&nm_chargeback_state_schema, row, NULL);
    return state ?: nm_chargeback_state_new();
}

nm_chargeback_t *nm_chargeback_new(nm_ledger_t *ledger, nm_journal_t *journal,
                                   const nm_billing_time_t *time)
{
    nm_chargeback_state_t *state = read_state(ledger);
    nm_chargeback_t *chargeback = g_new(nm_chargeback_t, 1);
    *chargeback = (nm_chargeback_t){
        .ledger = ledger,
        .journal = journal,
        .time = time,
        .state = state,
        .payers = nm_payer_table_new(state->payers),
        .job_costs = nm_job_costs_new(state->job_runs, state->job_costs),
        .timelines_by_node = g_hash_table_new(g_str_hash, g_str_equal),
        .timelines = g_ptr_array_new_with_free_func(free_named_timeline),
    };
    return chargeback;
}

void nm_chargeback_free(nm_chargeback_t *chargeback)
{
    g_hash_table_unref(chargeback->timelines_by_node);
    g_ptr_array_unref(chargeback->timelines);
    nm_job_costs_free(chargeback->job_costs);
    nm_payer_table_free(chargeback->payers);
    nm_chargeback_state_free(chargeback->state);
    g_free(chargeback);
}

static nm_node_timeline_t *get_or_add_timeline(nm_chargeback_t *chargeback, const char *node)
{
    nm_node_timeline_t *timeline = g_hash_table_lookup(chargeback->timelines_by_node, node);
    if (timeline)
        return timeline;
    named_timeline_t *named = g_new(named_timeline_t, 1);
    *named = (named_timeline_t){g_strdup(node), nm_node_timeline_new(chargeback->job_costs)};
    g_ptr_array_add(chargeback->timelines, named);
    g_hash_table_insert(chargeback->timelines_by_node, named->node, named->timeline);
    return named->timeline;
}

static void mark_state_dirty(nm_chargeback_t *chargeback)
{
    chargeback->is_state_dirty = true;
    chargeback->unsettled_through_s = 0;
    nm_journal_mark_dirty(chargeback->journal);
}

static void begin_new_periods(nm_chargeback_t *chargeback)
{
    for (nm_period_t period = 0; period < NM_PERIOD_COUNT; period++) {
        if (chargeback->state->period_start_s[period] == chargeback->time->period_start_s[period])
            continue;
        chargeback->state->period_start_s[period] = chargeback->time->period_start_s[period];
        nm_payer_table_reset_period(chargeback->payers, period);
        chargeback->unsettled_through_s = 0;
    }
}

typedef enum {
    ADD_UNSETTLED,
    ADD_SETTLED,
    SUBTRACT_SETTLED,
} posting_t;

/* Updates each payer's day and month totals with its charges in HISTORY from FROM_S to TO_S,
 * excluding charges before the start of that period. POSTING selects the settled or unsettled
 * totals, and the sign. */
static void post_cost_to_payers(nm_chargeback_t *chargeback, const nm_node_history_t *history,
                                int64_t from_s, int64_t to_s, posting_t posting)
{
    g_autofree nm_cost_breakdown_t *charges = NULL;
    int64_t charges_from_s = 0;
    for (nm_period_t period = 0; period < NM_PERIOD_COUNT && history->usages->len; period++) {
        int64_t start_s = MAX(from_s, chargeback->time->period_start_s[period]);
        if (start_s >= to_s)
            continue;
        if (!charges || start_s != charges_from_s) {
            g_free(charges);
            charges = nm_attribution_compute_charges(history, charges_from_s = start_s, to_s);
        }
        for (guint i = 0; i < history->usages->len; i++) {
            nm_exact_cost_t cost = nm_cost_breakdown_get_total(&charges[i]);
            if (!cost)
                continue;
            nm_payer_spending_t *payer =
                nm_payer_table_get_payer(chargeback->payers, history->usages->pdata[i]);
            nm_exact_cost_t *totals = posting == ADD_UNSETTLED ? payer->unsettled : payer->settled;
            totals[period] += posting == SUBTRACT_SETTLED ? -cost : cost;
        }
    }
}

/* Adds or subtracts, according to POSTING, the charges of HISTORY from recount->from_s to settled_s
 * in the settled totals of its payers and of the job runs in job_costs. HISTORY comes from the
 * ledger. */
static void post_history_cost(const recount_t *recount, const nm_node_history_t *history,
                              posting_t posting)
{
    nm_chargeback_t *chargeback = recount->chargeback;
    int64_t settled_s = chargeback->state->settled_s;
    post_cost_to_payers(chargeback, history, recount->from_s, settled_s, posting);
    g_autofree nm_cost_breakdown_t *charges = NULL;
    for (guint i = 0; i < history->usages->len; i++) {
        nm_job_run_t *run = nm_job_costs_find_run(chargeback->job_costs, history->usages->pdata[i]);
        if (!run)
            continue;
        charges = charges ?: nm_attribution_compute_charges(history, recount->from_s, settled_s);
        run->settled +=
            (posting == SUBTRACT_SETTLED ? -1 : 1) * nm_cost_breakdown_get_total(&charges[i]);
    }
}

static bool recompute_node_totals(nm_node_history_t *history, void *data, GError **)
{
    const recount_t *recount = data;
    if (recount->correction) {
        post_history_cost(recount, history, SUBTRACT_SETTLED);
        nm_node_history_correct_prices(history->intervals, recount->correction);
    }
    post_history_cost(recount, history, ADD_SETTLED);
    return true;
}

/* CORRECTION may be NULL. */
static bool recompute_history_totals(nm_chargeback_t *chargeback, const GPtrArray *open_intervals,
                                     const nm_price_correction_t *correction, GError **error)
{
    begin_new_periods(chargeback);
    mark_state_dirty(chargeback);
    int64_t from_s = chargeback->time->period_start_s[NM_PERIOD_MONTH];
    NM_EACH (const nm_job_run_t, run, chargeback->state->job_runs)
        from_s = MIN(from_s, run->start_s - INITIAL_UNSETTLED_S);
    nm_node_selection_t selection = {from_s, chargeback->state->settled_s,
                                     correction ? correction->size : NULL, open_intervals};
    return nm_node_history_visit_nodes(chargeback->ledger, &selection, recompute_node_totals,
                                       &(recount_t){chargeback, from_s, correction}, error);
}

static bool load_timeline(nm_node_history_t *history, void *data, GError **)
{
    nm_chargeback_t *chargeback = data;
    const nm_billing_interval_t *interval = history->intervals->pdata[0];
    nm_node_timeline_load_history(get_or_add_timeline(chargeback, interval->node), history,
                                  chargeback->state->settled_s, chargeback->time->billed_s);
    return true;
}

void nm_chargeback_load_history(nm_chargeback_t *chargeback, const GPtrArray *open_intervals,
                                int64_t usage_through_s)
{
    nm_chargeback_state_t *state = chargeback->state;
    chargeback->known_s = MIN(usage_through_s, chargeback->time->billed_s);
    bool has_totals = state->settled_s;
    if (!has_totals)
        state->settled_s =
            MAX((chargeback->known_s ?: chargeback->time->billed_s) - INITIAL_UNSETTLED_S, 1);
    if (!chargeback->ledger)
        return;
    g_autoptr(GError) error = NULL;
    nm_node_selection_t selection = {state->settled_s - 1, NM_UNLIMITED,
                                     .open_intervals = open_intervals};
    if (!nm_node_history_visit_nodes(chargeback->ledger, &selection, load_timeline, chargeback,
                                     &error) ||
        (!has_totals && !recompute_history_totals(chargeback, open_intervals, NULL, &error)))
        nm_journal_log_event(chargeback->journal, "error", NULL,
                             "the spending of accounts and users is incomplete: %s",
                             error->message);
}

void nm_chargeback_queue_state(nm_chargeback_t *chargeback)
{
    if (chargeback->is_state_dirty)
        nm_ledger_put_state_row(
            chargeback->ledger, STATE_ROW,
            nm_schema_encode_json(&nm_chargeback_state_schema, chargeback->state));
    chargeback->is_state_dirty = false;
}

void nm_chargeback_rewrite_state(nm_chargeback_t *chargeback)
{
    NM_EACH (const named_timeline_t, named, chargeback->timelines)
        nm_node_timeline_store_usages(named->timeline, chargeback->ledger);
    mark_state_dirty(chargeback);
}

void nm_chargeback_begin_interval(nm_chargeback_t *chargeback, nm_billing_interval_t *interval)
{
    nm_node_timeline_begin_interval(get_or_add_timeline(chargeback, interval->node), interval);
    chargeback->unsettled_through_s = 0;
}

void nm_chargeback_add_usage(nm_chargeback_t *chargeback, const nm_usage_t *usage)
{
    if (chargeback->ledger)
        nm_ledger_add_usage(chargeback->ledger, nm_usage_copy(usage));
    nm_journal_mark_dirty(chargeback->journal);
    chargeback->unsettled_through_s = 0;
    nm_node_timeline_t *timeline = g_hash_table_lookup(chargeback->timelines_by_node, usage->node);
    if (timeline && usage->job)
        nm_node_timeline_add_usage(timeline, usage, chargeback->state->settled_s);
    else if (timeline)
        nm_node_timeline_end_usages(timeline, usage->end_s);
}

void nm_chargeback_add_report(nm_chargeback_t *chargeback, const nm_report_t *report)
{
    NM_EACH (const nm_usage_t, usage, report->usage)
        if (usage->job && usage->node && usage->share > 0 && usage->share <= 1 &&
            usage->start_s > 0 && MAX(usage->start_s, usage->end_s) <= G_MAXUINT32)
            nm_chargeback_add_usage(chargeback, usage);
    NM_EACH (const nm_job_cost_t, written, report->written_job_costs)
        chargeback->has_changes |= nm_job_costs_acknowledge_cost(chargeback->job_costs, written);
    chargeback->known_s = report->snapshot_s;
}

static void finalize_jobs(nm_chargeback_t *chargeback)
{
    int64_t billed_s = chargeback->time->billed_s;
    NM_EACH (const named_timeline_t, named, chargeback->timelines)
        nm_node_timeline_finalize_jobs(named->timeline, chargeback->state->settled_s,
                                       MIN(chargeback->known_s, billed_s), billed_s);
}

static void settle_costs_until(nm_chargeback_t *chargeback, int64_t until_s)
{
    int64_t from_s = chargeback->state->settled_s;
    until_s = MAX(until_s, from_s);
    begin_new_periods(chargeback);
    NM_EACH (const named_timeline_t, named, chargeback->timelines) {
        const nm_node_history_t *history =
            nm_node_timeline_get_history(named->timeline, chargeback->time->billed_s);
        post_cost_to_payers(chargeback, history, from_s, until_s, ADD_SETTLED);
        nm_node_timeline_settle_jobs(named->timeline, from_s, until_s);
    }
    chargeback->state->settled_s = until_s;
    finalize_jobs(chargeback);
    for (guint i = chargeback->timelines->len; i-- > 0;) {
        const named_timeline_t *named = chargeback->timelines->pdata[i];
        if (nm_node_timeline_remove_settled_records(named->timeline, until_s))
            continue;
        g_hash_table_remove(chargeback->timelines_by_node, named->node);
        g_ptr_array_remove_index_fast(chargeback->timelines, i);
    }
    nm_job_costs_remove_unused_runs(chargeback->job_costs);
    chargeback->has_changes = false;
    mark_state_dirty(chargeback);
}

void nm_chargeback_update_totals(nm_chargeback_t *chargeback)
{
    int64_t billed_s = chargeback->time->billed_s;
    finalize_jobs(chargeback);
    if (billed_s < chargeback->next_settle_s)
        return;
    chargeback->next_settle_s = billed_s + SETTLE_INTERVAL_S;
    int64_t known_s = MIN(chargeback->known_s, billed_s), until_s = known_s;
    NM_EACH (const named_timeline_t, named, chargeback->timelines) {
        int64_t final_s = nm_attribution_get_finalized_until_s(
            nm_node_timeline_get_history(named->timeline, billed_s), known_s);
        until_s = MIN(until_s, final_s);
    }
    if (chargeback->has_changes ||
        (chargeback->timelines->len && until_s > chargeback->state->settled_s))
        settle_costs_until(chargeback, until_s);
}

/* Settles all cost up to billed_s first, because the timestamps in the ledger's rows are not
 * shifted by STEP_S. */
void nm_chargeback_shift_times(nm_chargeback_t *chargeback, int64_t step_s)
{
    settle_costs_until(chargeback, chargeback->time->billed_s);
    NM_EACH (const named_timeline_t, named, chargeback->timelines)
        nm_node_timeline_shift_times(named->timeline, step_s);
    chargeback->state->settled_s += step_s;
    chargeback->known_s += step_s;
    chargeback->next_settle_s += step_s;
    for (nm_period_t period = 0; period < NM_PERIOD_COUNT; period++)
        chargeback->state->period_start_s[period] += step_s;
}

bool nm_chargeback_correct_prices(nm_chargeback_t *chargeback,
                                  const nm_price_correction_t *correction, GError **error)
{
    g_autoptr(GPtrArray) open_intervals = g_ptr_array_new();
    if (!recompute_history_totals(chargeback, open_intervals, correction, error))
        return false;
    NM_EACH (const named_timeline_t, named, chargeback->timelines)
        nm_node_timeline_correct_prices(named->timeline, correction);
    return true;
}

const GPtrArray *nm_chargeback_get_payers(nm_chargeback_t *chargeback)
{
    int64_t billed_s = chargeback->time->billed_s;
    begin_new_periods(chargeback);
    if (chargeback->unsettled_through_s == billed_s)
        return chargeback->state->payers;
    NM_EACH (nm_payer_spending_t, payer, chargeback->state->payers)
        payer->unsettled[NM_PERIOD_DAY] = payer->unsettled[NM_PERIOD_MONTH] = 0;
    NM_EACH (const named_timeline_t, named, chargeback->timelines)
        post_cost_to_payers(chargeback, nm_node_timeline_get_history(named->timeline, billed_s),
                            chargeback->state->settled_s, billed_s, ADD_UNSETTLED);
    chargeback->unsettled_through_s = billed_s;
    return chargeback->state->payers;
}

const GPtrArray *nm_chargeback_get_job_costs(const nm_chargeback_t *chargeback)
{
    return chargeback->state->job_costs;
}

/* The result lists the payers that would be charged for the second after billed_s. */
nm_idle_charge_t *nm_chargeback_build_idle_charge(nm_chargeback_t *chargeback,
                                                  const nm_instance_t *instance)
{
    nm_node_timeline_t *timeline =
        instance->name ? g_hash_table_lookup(chargeback->timelines_by_node, instance->name) : NULL;
    if (!timeline)
        return NULL;
    int64_t now_s = chargeback->time->billed_s;
    const nm_node_history_t *history = nm_node_timeline_get_history(timeline, now_s + 1);
    int64_t until_s = nm_attribution_get_charge_end_s(history);
    if (until_s <= now_s || until_s == NM_UNLIMITED)
        return NULL;
    nm_exact_cost_t total = nm_node_history_get_cost(history->intervals, now_s, now_s + 1);
    g_autofree nm_cost_breakdown_t *charges =
        nm_attribution_compute_charges(history, now_s, now_s + 1);
    nm_idle_charge_t *idle_charge = nm_idle_charge_new();
    idle_charge->instance = instance->id;
    idle_charge->until_s = until_s;
    for (guint i = 0; i < history->usages->len; i++) {
        const nm_usage_t *usage = history->usages->pdata[i];
        nm_exact_cost_t cost = nm_cost_breakdown_get_total(&charges[i]);
        if (cost)
            g_ptr_array_add(idle_charge->shares,
                            nm_payer_share_copy(&(nm_payer_share_t){usage->user, usage->account,
                                                                    usage->parent_accounts,
                                                                    (double)cost / (double)total}));
    }
    return idle_charge;
}
