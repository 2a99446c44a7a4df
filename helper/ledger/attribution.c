#include "helper/ledger/attribution.h"

#include <math.h>
#include <stdlib.h>

/* The default charge limits, for intervals from ledger format 1, which stores no charge_limit_s. */
constexpr int DEFAULT_BOOT_LIMIT_S = 1200;
constexpr int DEFAULT_IDLE_LIMIT_S = 600;

typedef struct {
    const nm_usage_t *usage;
    guint index; /* the index of `usage` in history->usages */
} indexed_usage_t;

typedef struct {
    nm_billing_interval_t *const *intervals;
    guint interval_count;
    const indexed_usage_t *usages; /* sorted by start time */
    guint usage_count;

    int64_t first_start_s; /* start of the session's first job, or NM_UNLIMITED */
    /* The lead-in is the startup period before the first job. */
    /* The latest time up to which the lead-in is charged to jobs; INT64_MIN if the lead-in is
     * unattributed. */
    int64_t lead_in_end_s;
    /* The usage of the job that caused the launch, or NULL. That job is charged for the lead-in if
     * no job starts by lead_in_end_s. */
    const nm_usage_t *launch;
} session_t;

typedef struct {
    const nm_node_history_t *history;
    indexed_usage_t *usages;
    guint next_interval;
    guint next_usage;
    session_t session;
} session_iterator_t;

/* A time range in which no job starts or ends. */
typedef struct {
    int64_t from_s;
    int64_t job_count;
    double share;       /* total share of the running jobs */
    double ended_share; /* total share of the jobs that end at from_s */
    /* The segment's cost that is charged to jobs; entirely in NM_COST_JOBS if job_count is not
     * 0. */
    nm_cost_breakdown_t charge;
    /* The NM_COST_JOBS and NM_COST_UNUSED charges for a share of 1, summed over all earlier
     * segments. */
    double jobs_per_share;
    double unused_per_share;
} segment_t;

/* Rounds a series of costs to integers whose sum is `total`. */
typedef struct {
    nm_exact_cost_t total;
    double exact_sum;
    nm_exact_cost_t rounded_sum;
    nm_exact_cost_t *last; /* the destination of the last positive cost */
} rounder_t;

nm_exact_cost_t nm_cost_breakdown_get_total(const nm_cost_breakdown_t *charge)
{
    nm_exact_cost_t total = 0;
    for (int category = 0; category < NM_COST_CATEGORY_COUNT; category++)
        total += charge->costs[category];
    return total;
}

bool nm_attribution_is_within_account(const char *account, const char *parent_accounts,
                                      const char *root_account)
{
    g_auto(GStrv) parents = g_strsplit(parent_accounts ?: "", ",", -1);
    return g_strcmp0(account, root_account) == 0 || nm_strv_contains(parents, root_account);
}

static int64_t get_charge_limit_s(const nm_billing_interval_t *interval)
{
    if (interval->charge_limit_s)
        return interval->charge_limit_s;
    return interval->phase == NM_PHASE_BOOT ? DEFAULT_BOOT_LIMIT_S : DEFAULT_IDLE_LIMIT_S;
}

static int64_t get_end_s(const nm_usage_t *usage)
{
    return usage->end_s ? MAX(usage->end_s, usage->start_s) : NM_UNLIMITED;
}

static int compare_times(const void *a, const void *b)
{
    int64_t first_s = *(const int64_t *)a, second_s = *(const int64_t *)b;
    return (first_s > second_s) - (first_s < second_s);
}

static int compare_start_times(const void *a, const void *b)
{
    return compare_times(&((const indexed_usage_t *)a)->usage->start_s,
                         &((const indexed_usage_t *)b)->usage->start_s);
}

static session_iterator_t begin_sessions(const nm_node_history_t *history)
{
    guint usage_count = history->usages->len;
    indexed_usage_t *usages = g_new(indexed_usage_t, usage_count + 1);
    for (guint i = 0; i < usage_count; i++)
        usages[i] = (indexed_usage_t){history->usages->pdata[i], i};
    qsort(usages, usage_count, sizeof *usages, compare_start_times);
    return (session_iterator_t){.history = history, .usages = usages};
}

static void clear_session_iterator(session_iterator_t *iterator)
{
    g_free(iterator->usages);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(session_iterator_t, clear_session_iterator)

static void describe_lead_in(session_t *session)
{
    session->first_start_s = NM_UNLIMITED;
    for (guint i = 0; i < session->usage_count; i++) {
        const nm_usage_t *usage = session->usages[i].usage;
        if (nm_usage_is_launch(usage))
            session->launch = usage;
        else
            session->first_start_s = MIN(session->first_start_s, usage->start_s);
    }
    const nm_billing_interval_t *first = session->intervals[0];
    bool is_charged = first->phase == NM_PHASE_BOOT && first->cause == NM_CAUSE_JOBS;
    session->lead_in_end_s = is_charged ? first->from_s + get_charge_limit_s(first) : INT64_MIN;
    for (guint i = 0; i < session->interval_count; i++)
        if (session->intervals[i]->phase == NM_PHASE_BOOT &&
            session->intervals[i]->cause == NM_CAUSE_FAILURE)
            session->launch = NULL;
}

/* True if NEXT begins a new session. A stopped period with price 0 has no interval, so it appears
 * as a gap between PREVIOUS and NEXT. */
static bool is_restart(const nm_billing_interval_t *previous, const nm_billing_interval_t *next)
{
    return next->phase == NM_PHASE_BOOT &&
           (previous->phase != NM_PHASE_BOOT || previous->to_s < next->from_s);
}

/* Returns NULL after the last session. */
static const session_t *read_next_session(session_iterator_t *iterator)
{
    const nm_node_history_t *history = iterator->history;
    nm_billing_interval_t *const *intervals = (void *)history->intervals->pdata;
    guint first = iterator->next_interval, end = first + 1, count = history->intervals->len;
    if (first >= count)
        return NULL;
    while (end < count && !is_restart(intervals[end - 1], intervals[end]))
        end++;
    int64_t end_s = end < count ? intervals[end]->from_s : NM_UNLIMITED;
    guint first_usage = iterator->next_usage;
    while (iterator->next_usage < history->usages->len &&
           iterator->usages[iterator->next_usage].usage->start_s < end_s)
        iterator->next_usage++;
    iterator->next_interval = end;
    iterator->session = (session_t){.intervals = intervals + first,
                                    .interval_count = end - first,
                                    .usages = iterator->usages + first_usage,
                                    .usage_count = iterator->next_usage - first_usage};
    describe_lead_in(&iterator->session);
    return &iterator->session;
}

/* Returns USAGE's weight in the division of the cost of SESSION's lead-in; 0 if USAGE is not
 * charged for the lead-in. */
static double get_startup_weight(const session_t *session, const nm_usage_t *usage)
{
    if (session->first_start_s > session->lead_in_end_s)
        return usage == session->launch;
    return usage->start_s <= session->first_start_s + NM_FIRST_JOBS_WINDOW_S ? usage->share : 0;
}

static int64_t get_startup_charge_end_s(const session_t *session)
{
    bool has_payer = session->launch || session->first_start_s <= session->lead_in_end_s;
    return has_payer ? session->lead_in_end_s : INT64_MIN;
}

/* Returns the segment that contains TIME_S. */
static segment_t *find_segment(const GArray *segments, int64_t time_s)
{
    guint low = 0, high = segments->len;
    while (high - low > 1) {
        guint middle = low + (high - low) / 2;
        *(g_array_index(segments, segment_t, middle).from_s <= time_s ? &low : &high) = middle;
    }
    return &g_array_index(segments, segment_t, low);
}

/* Returns SESSION's segment_t array in time order. The first segment is the lead-in, and the last
 * is a sentinel whose from_s is NM_UNLIMITED. */
static GArray *build_segments(const session_t *session)
{
    g_autofree int64_t *times_s = g_new(int64_t, 2 * session->usage_count + 2);
    guint time_count = 0;
    times_s[time_count++] = INT64_MIN;
    for (guint i = 0; i < session->usage_count; i++) {
        const nm_usage_t *usage = session->usages[i].usage;
        if (nm_usage_is_launch(usage))
            continue;
        times_s[time_count++] = usage->start_s;
        times_s[time_count++] = get_end_s(usage);
    }
    times_s[time_count++] = NM_UNLIMITED;
    qsort(times_s, time_count, sizeof *times_s, compare_times);
    GArray *segments = g_array_sized_new(false, false, sizeof(segment_t), time_count);
    for (guint i = 0; i < time_count; i++)
        if (!i || times_s[i] != times_s[i - 1])
            g_array_append_vals(segments, &(segment_t){.from_s = times_s[i]}, 1);

    for (guint i = 0; i < session->usage_count; i++) {
        const nm_usage_t *usage = session->usages[i].usage;
        if (nm_usage_is_launch(usage))
            continue;
        segment_t *start = find_segment(segments, usage->start_s);
        segment_t *end = find_segment(segments, get_end_s(usage));
        start->job_count++;
        start->share += usage->share;
        end->job_count--;
        end->ended_share += usage->share;
    }
    for (guint i = 1; i < segments->len; i++) {
        segment_t *segment = &g_array_index(segments, segment_t, i);
        segment->job_count += segment[-1].job_count;
        segment->share =
            segment->job_count ? segment[-1].share + segment->share - segment->ended_share : 0;
    }
    return segments;
}

/* Adds INTERVAL's cost from FROM_S to TO_S to the charges of SEGMENTS, or to UNATTRIBUTED. */
static void distribute_interval_cost(const session_t *session,
                                     const nm_billing_interval_t *interval, int64_t from_s,
                                     int64_t to_s, const GArray *segments,
                                     nm_cost_breakdown_t *unattributed)
{
    if (interval->phase == NM_PHASE_STOPPED) {
        unattributed->costs[NM_COST_STOPPED] += interval->price * (to_s - from_s);
        return;
    }
    nm_cost_category_t category = interval->phase == NM_PHASE_BOOT ? NM_COST_BOOT : NM_COST_IDLE;
    for (segment_t *segment = find_segment(segments, from_s); segment->from_s < to_s; segment++) {
        int64_t start_s = MAX(segment->from_s, from_s), end_s = MIN(segment[1].from_s, to_s);
        if (segment->job_count) {
            segment->charge.costs[NM_COST_JOBS] += interval->price * (end_s - start_s);
            continue;
        }
        int64_t charge_end_s = segment->from_s == INT64_MIN
                                   ? get_startup_charge_end_s(session)
                                   : segment->from_s + get_charge_limit_s(interval);
        charge_end_s =
            interval->cause == NM_CAUSE_JOBS ? CLAMP(charge_end_s, start_s, end_s) : start_s;
        segment->charge.costs[category] += interval->price * (charge_end_s - start_s);
        unattributed->costs[category] += interval->price * (end_s - charge_end_s);
    }
}

/* Sets jobs_per_share and unused_per_share in SEGMENTS, and returns their total charge. A segment's
 * shares can sum to more than 1, as when one job uses the node's CPUs and another its memory; they
 * are then normalized to sum to 1. */
static nm_exact_cost_t accumulate_segment_charges(const GArray *segments)
{
    nm_exact_cost_t total = 0;
    for (guint i = 0; i + 1 < segments->len; i++) {
        segment_t *segment = &g_array_index(segments, segment_t, i);
        double cost = (double)segment->charge.costs[NM_COST_JOBS];
        bool has_unused = segment->share > 0 && segment->share < 1;
        segment[1].jobs_per_share = segment->jobs_per_share + cost / MAX(segment->share, 1);
        segment[1].unused_per_share =
            segment->unused_per_share + (has_unused ? cost / segment->share - cost : 0);
        total += nm_cost_breakdown_get_total(&segment->charge);
    }
    return total;
}

static void add_rounded_cost(rounder_t *rounder, nm_exact_cost_t *destination, double cost)
{
    if (cost <= 0)
        return;
    rounder->exact_sum += cost;
    nm_exact_cost_t rounded_sum = MIN(llround(rounder->exact_sum), rounder->total);
    *destination += rounded_sum - rounder->rounded_sum;
    rounder->rounded_sum = rounded_sum;
    rounder->last = destination;
}

/* Adds FRACTION of the charge of SEGMENT, which has no job, to CHARGE. */
static void add_idle_segment_charge(rounder_t *rounder, nm_cost_breakdown_t *charge,
                                    const segment_t *segment, double fraction)
{
    for (int category = NM_COST_IDLE; category <= NM_COST_BOOT; category++)
        add_rounded_cost(rounder, &charge->costs[category],
                         fraction * (double)segment->charge.costs[category]);
}

static void charge_usages(const session_t *session, const GArray *segments,
                          nm_cost_breakdown_t *charges)
{
    rounder_t rounder = {.total = accumulate_segment_charges(segments)};
    double total_weight = 0;
    for (guint i = 0; i < session->usage_count; i++)
        total_weight += get_startup_weight(session, session->usages[i].usage);
    for (guint i = 0; i < session->usage_count; i++) {
        const nm_usage_t *usage = session->usages[i].usage;
        nm_cost_breakdown_t *charge = &charges[session->usages[i].index];
        if (total_weight > 0)
            add_idle_segment_charge(&rounder, charge, &g_array_index(segments, segment_t, 0),
                                    get_startup_weight(session, usage) / total_weight);
        if (nm_usage_is_launch(usage))
            continue;
        const segment_t *start = find_segment(segments, usage->start_s);
        const segment_t *end = find_segment(segments, get_end_s(usage));
        add_rounded_cost(&rounder, &charge->costs[NM_COST_JOBS],
                         usage->share * (end->jobs_per_share - start->jobs_per_share));
        add_rounded_cost(&rounder, &charge->costs[NM_COST_UNUSED],
                         usage->share * (end->unused_per_share - start->unused_per_share));
        add_idle_segment_charge(&rounder, charge, end, usage->share / end->ended_share);
    }
    if (rounder.last)
        *rounder.last += rounder.total - rounder.rounded_sum;
}

nm_cost_breakdown_t *nm_attribution_compute_charges(const nm_node_history_t *history,
                                                    int64_t from_s, int64_t to_s)
{
    nm_cost_breakdown_t *charges = g_new0(nm_cost_breakdown_t, history->usages->len + 1);
    g_auto(session_iterator_t) iterator = begin_sessions(history);
    for (const session_t *session; (session = read_next_session(&iterator));) {
        g_autoptr(GArray) segments = build_segments(session);
        for (guint i = 0; i < session->interval_count; i++) {
            const nm_billing_interval_t *interval = session->intervals[i];
            int64_t start_s = MAX(interval->from_s, from_s), end_s = MIN(interval->to_s, to_s);
            if (start_s < end_s)
                distribute_interval_cost(session, interval, start_s, end_s, segments,
                                         &charges[history->usages->len]);
        }
        charge_usages(session, segments, charges);
    }
    return charges;
}

int64_t nm_attribution_get_context_window_s(const GPtrArray *intervals)
{
    int64_t max_limit_s = 0;
    NM_EACH (const nm_billing_interval_t, interval, intervals)
        max_limit_s = MAX(max_limit_s, get_charge_limit_s(interval));
    return max_limit_s + NM_FIRST_JOBS_WINDOW_S + 1;
}

int64_t nm_attribution_get_finalized_until_s(const nm_node_history_t *history, int64_t known_s)
{
    g_auto(session_iterator_t) iterator = begin_sessions(history);
    for (const session_t *session; (session = read_next_session(&iterator));)
        if (known_s <= MIN(session->first_start_s, session->lead_in_end_s) + NM_FIRST_JOBS_WINDOW_S)
            return MIN(session->intervals[0]->from_s, known_s);
    return known_s;
}

int64_t nm_attribution_get_charge_end_s(const nm_node_history_t *history)
{
    g_auto(session_iterator_t) iterator = begin_sessions(history);
    int64_t charge_end_s = INT64_MIN;
    for (const session_t *session; (session = read_next_session(&iterator));) {
        const nm_billing_interval_t *last = session->intervals[session->interval_count - 1];
        int64_t last_end_s = INT64_MIN;
        for (guint i = 0; i < session->usage_count; i++)
            if (!nm_usage_is_launch(session->usages[i].usage))
                last_end_s = MAX(last_end_s, get_end_s(session->usages[i].usage));
        if (last_end_s == NM_UNLIMITED)
            charge_end_s = NM_UNLIMITED;
        else if (last->phase == NM_PHASE_STOPPED || last->cause != NM_CAUSE_JOBS)
            charge_end_s = last->from_s;
        else if (last_end_s == INT64_MIN)
            charge_end_s = get_startup_charge_end_s(session);
        else
            charge_end_s = last_end_s + get_charge_limit_s(last);
    }
    return charge_end_s;
}
