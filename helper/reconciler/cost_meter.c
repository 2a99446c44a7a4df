#include "helper/reconciler/cost_meter.h"

constexpr int HOUR_S = 3600;
constexpr int DAY_S = 86400;
/* History pruning is delayed by this time after the reconciler starts or the clock is stepped, in
 * case the wall clock is incorrect. */
constexpr int PRUNE_DELAY_S = 3600;
/* The time charged to jobs after the idle timeout, for the drain and the destroy call. */
constexpr int TEARDOWN_S = 120;

struct nm_cost_meter {
    int64_t history_start_s;
    nm_billing_time_t time;
    int64_t day;             /* days since 1970-01-01 UTC */
    int64_t day_before_step; /* the value of `day` before it last decreased */
    int64_t remainder;       /* accrued nm_exact_cost_t that is less than one nm_money_t */
    nm_spending_t spending;
    GPtrArray *grants[NM_PERIOD_COUNT];

    /* The fields below are not stored in the ledger. */
    nm_ledger_t *ledger;
    nm_clock_t *clock;
    nm_journal_t *journal;
    const nm_offer_table_t *offers;
    const nm_idle_timeout_t *idle_timeout;
    nm_chargeback_t *chargeback;
    nm_money_t total_price; /* total price of all open billing intervals */
    int64_t next_prune_s;
};

/* Derives period_start_s from `day`, because ledger format 1 stores no period start times. */
static void derive_period_starts(void *value)
{
    nm_cost_meter_t *meter = value;
    struct tm date = {};
    gmtime_r(&(time_t){meter->day * DAY_S}, &date);
    meter->time.period_start_s[NM_PERIOD_DAY] = meter->day * DAY_S;
    meter->time.period_start_s[NM_PERIOD_MONTH] = (meter->day - date.tm_mday + 1) * DAY_S;
}

// clang-format off
NM_DEFINE_STATE_SECTION(cost_meter,
    NM_FIELD(cost_meter, INT, history_start_s, "costs_from_s"),
    NM_FIELD(cost_meter, INT, time.billed_s, "billed_s"),
    NM_FIELD(cost_meter, INT, day, "day"),
    NM_FIELD(cost_meter, INT, day_before_step, "former_day"),
    NM_FIELD(cost_meter, INT, remainder, "carry"),
    NM_FIELD(cost_meter, INT, spending.total, "spent"),
    NM_FIELD(cost_meter, INT, spending.by_period[NM_PERIOD_DAY], "spent_today"),
    NM_FIELD(cost_meter, INT, spending.by_period[NM_PERIOD_MONTH], "spent_this_month"),
    NM_FIELD(cost_meter, INT, time.period_start_s[NM_PERIOD_DAY], "day_start_s"),
    NM_FIELD(cost_meter, INT, time.period_start_s[NM_PERIOD_MONTH], "month_start_s",
             .derive = derive_period_starts),
    NM_FIELD(cost_meter, LIST, grants[NM_PERIOD_DAY], "day_grants",
             .detail = &nm_scoped_amount_schema),
    NM_FIELD(cost_meter, LIST, grants[NM_PERIOD_MONTH], "month_grants",
             .detail = &nm_scoped_amount_schema));
// clang-format on

nm_cost_meter_t *nm_cost_meter_new(nm_global_state_t *state, nm_ledger_t *ledger, nm_clock_t *clock,
                                   nm_journal_t *journal, const nm_offer_table_t *offers,
                                   const nm_idle_timeout_t *idle_timeout)
{
    nm_cost_meter_t *meter = nm_global_state_load_section(state, &section_schema);
    meter->ledger = ledger;
    meter->clock = clock;
    meter->journal = journal;
    meter->offers = offers;
    meter->idle_timeout = idle_timeout;
    meter->chargeback = nm_chargeback_new(ledger, journal, &meter->time);
    meter->next_prune_s = nm_clock_get_time_s(clock) + PRUNE_DELAY_S;
    if (nm_global_state_is_new(state))
        meter->time.billed_s = meter->history_start_s = nm_clock_get_time_s(clock);
    return meter;
}

void nm_cost_meter_free(nm_cost_meter_t *meter)
{
    nm_chargeback_free(meter->chargeback);
    nm_schema_free_value(&section_schema, meter);
}

nm_chargeback_t *nm_cost_meter_get_chargeback(const nm_cost_meter_t *meter)
{
    return meter->chargeback;
}

int64_t nm_cost_meter_get_period_end_s(const nm_cost_meter_t *meter, nm_period_t period)
{
    return nm_period_get_end_s(period, meter->day * DAY_S);
}

static void accrue_cost_until(nm_cost_meter_t *meter, int64_t until_s)
{
    meter->remainder += meter->total_price * MAX(until_s - meter->time.billed_s, 0);
    nm_money_t cost = meter->remainder / HOUR_S;
    meter->remainder %= HOUR_S;
    meter->spending.total += cost;
    for (nm_period_t period = 0; period < NM_PERIOD_COUNT; period++)
        meter->spending.by_period[period] += cost;
    meter->time.billed_s = MAX(meter->time.billed_s, until_s);
}

static void begin_period(nm_cost_meter_t *meter, nm_period_t period)
{
    meter->spending.by_period[period] = 0;
    meter->time.period_start_s[period] = meter->time.billed_s;
    g_ptr_array_set_size(meter->grants[period], 0);
}

/* Sets meter->day back to TODAY only if it exceeds TODAY + 1, and restores day_before_step if the
 * clock is stepped forward again, so that a clock step cannot renew a budget. */
static void adjust_budget_day(nm_cost_meter_t *meter, int64_t today)
{
    if (meter->day > today + 1) {
        meter->day_before_step = meter->day;
        meter->day = today;
    } else if (today > meter->day + 1 && meter->day_before_step > meter->day &&
               meter->day_before_step <= today) {
        meter->day = meter->day_before_step;
    }
}

void nm_cost_meter_accrue_cost(nm_cost_meter_t *meter)
{
    int64_t now_s = nm_clock_get_time_s(meter->clock);
    int64_t today = now_s / DAY_S;
    bool had_budget = nm_cost_meter_get_budget_remaining(meter) > 0;
    adjust_budget_day(meter, today);
    while (meter->day < today) {
        int64_t next_day = meter->day ? meter->day + 1 : today;
        accrue_cost_until(meter, next_day * DAY_S);
        for (nm_period_t period = 0; period < NM_PERIOD_COUNT; period++)
            if (next_day * DAY_S >= nm_cost_meter_get_period_end_s(meter, period))
                begin_period(meter, period);
        meter->day = next_day;
        nm_journal_increment_revision(meter->journal);
    }
    accrue_cost_until(meter, now_s);
    if (had_budget && nm_cost_meter_get_budget_remaining(meter) <= 0) {
        nm_journal_log_event(meter->journal, "budget", NULL, "the budget is spent");
        nm_journal_record_change(meter->journal);
    }
}

int64_t nm_cost_meter_get_billed_s(const nm_cost_meter_t *meter)
{
    return meter->time.billed_s;
}

static nm_billing_interval_t *copy_interval(const nm_cost_meter_t *meter,
                                            const nm_managed_instance_t *managed)
{
    nm_billing_interval_t *interval = nm_billing_interval_new();
    interval->node = g_strdup(managed->instance->name);
    interval->size = g_strdup(managed->instance->size);
    interval->phase = managed->billing.phase;
    interval->cause = managed->billing.cause;
    interval->charge_limit_s = managed->billing.charge_limit_s;
    interval->price = managed->billing.price;
    interval->from_s = managed->billing.from_s;
    interval->to_s = meter->time.billed_s;
    return interval;
}

GPtrArray *nm_cost_meter_list_open_intervals(const nm_cost_meter_t *meter,
                                             const GPtrArray *instances)
{
    GPtrArray *intervals = g_ptr_array_new_with_free_func(nm_billing_interval_free);
    NM_EACH (const nm_managed_instance_t, managed, instances)
        if (managed->billing.price && managed->instance->name)
            g_ptr_array_add(intervals, copy_interval(meter, managed));
    return intervals;
}

/* Ends MANAGED's open interval at billed_s, and queues it for the next ledger commit. */
static void close_interval(nm_cost_meter_t *meter, nm_managed_instance_t *managed)
{
    if (meter->ledger && managed->billing.price && managed->billing.from_s < meter->time.billed_s)
        nm_ledger_add_billing_interval(meter->ledger, copy_interval(meter, managed));
    meter->total_price -= managed->billing.price;
    managed->billing.from_s = meter->time.billed_s;
    managed->dirty = true;
}

void nm_cost_meter_resume_interval(nm_cost_meter_t *meter, const nm_managed_instance_t *managed)
{
    meter->total_price += managed->billing.price;
    if (managed->instance->name)
        nm_chargeback_begin_interval(meter->chargeback, copy_interval(meter, managed));
}

void nm_cost_meter_split_interval(nm_cost_meter_t *meter, nm_managed_instance_t *managed)
{
    close_interval(meter, managed);
    nm_cost_meter_resume_interval(meter, managed);
}

void nm_cost_meter_shift_times(nm_cost_meter_t *meter, const GPtrArray *instances, int64_t step_s)
{
    NM_EACH (nm_managed_instance_t, managed, instances) {
        nm_cost_meter_split_interval(meter, managed);
        managed->billing.from_s += step_s;
    }
    nm_chargeback_shift_times(meter->chargeback, step_s);
    meter->time.billed_s += step_s;
    for (nm_period_t period = 0; period < NM_PERIOD_COUNT; period++)
        meter->time.period_start_s[period] += step_s;
    meter->next_prune_s = nm_clock_get_time_s(meter->clock) + PRUNE_DELAY_S;
}

/* OFFER is NULL if MANAGED's offer has been removed from the configuration. */
static nm_billing_cause_t get_billing_cause(const nm_managed_instance_t *managed,
                                            const nm_offer_t *offer)
{
    if (managed->failed || nm_managed_instance_is_lost(managed))
        return NM_CAUSE_FAILURE;
    bool is_warm = managed->admitted ? managed->warm || (offer && offer->idle_s == NM_UNLIMITED)
                                     : !managed->instance->job;
    return is_warm || managed->instance->deletion_protected ? NM_CAUSE_WARM : NM_CAUSE_JOBS;
}

/* Returns charge_limit_s for an interval in PHASE. The charge limit is reached only if a node
 * exceeds its boot or idle timeout, for example while the helper is down. */
static int64_t compute_charge_limit_s(const nm_cost_meter_t *meter, nm_billing_phase_t phase,
                                      const nm_offer_t *offer)
{
    const nm_settings_t *settings = nm_offer_table_get_settings(meter->offers);
    int64_t idle_s = offer && offer->idle_s != NM_UNLIMITED ? offer->idle_s : 0;
    /* The NM_IDLE_AUTO estimate never exceeds the billed boot time. Rounding up to a multiple of 60
     * s keeps charge_limit_s stable. */
    if (idle_s == NM_IDLE_AUTO)
        idle_s =
            (nm_get_billed_boot_s(nm_idle_timeout_get_boot_s(meter->idle_timeout)) + 59) / 60 * 60;
    int64_t boot_s = phase == NM_PHASE_BOOT ? settings->boot_timeout_s + settings->admit_wait_s : 0;
    return boot_s + idle_s + TEARDOWN_S;
}

static void record_launch_job(nm_cost_meter_t *meter, const nm_managed_instance_t *managed)
{
    if (nm_managed_instance_is_released(managed) || !managed->instance->job ||
        !(managed->owner.user || managed->owner.account))
        return;
    g_autofree char *job = g_strdup_printf("%" G_GINT64_FORMAT, managed->instance->job);
    nm_chargeback_add_usage(meter->chargeback,
                            &(nm_usage_t){.job = job,
                                          .uid = managed->owner.uid,
                                          .user = managed->owner.user,
                                          .account = managed->owner.account,
                                          .parent_accounts = managed->owner.parent_accounts,
                                          .node = managed->instance->name,
                                          .start_s = meter->time.billed_s,
                                          .end_s = meter->time.billed_s});
}

void nm_cost_meter_update_interval(nm_cost_meter_t *meter, nm_managed_instance_t *managed)
{
    const nm_offer_t *offer = nm_offer_table_find_offer(meter->offers, managed->instance->offer);
    bool is_billed = managed->machine_id && !nm_managed_instance_is_deleted(managed);
    struct nm_open_interval previous = managed->billing, next = previous;
    next.price = is_billed ? managed->instance->price : 0;
    next.phase = managed->admitted ? NM_PHASE_UP : NM_PHASE_BOOT;
    if (managed->state == NM_INSTANCE_STOPPED)
        next.phase = NM_PHASE_STOPPED;
    next.cause = get_billing_cause(managed, offer);
    /* charge_limit_s is constant while a node is idle, so that jobs are not charged again after it
     * has been reached. */
    bool begins_phase = next.phase != previous.phase || !previous.price;
    if (begins_phase || managed->state == NM_INSTANCE_BUSY)
        next.charge_limit_s = compute_charge_limit_s(meter, (nm_billing_phase_t)next.phase, offer);
    if (next.price == previous.price && next.phase == previous.phase &&
        next.cause == previous.cause && next.charge_limit_s == previous.charge_limit_s)
        return;

    /* The entire interval of a failed boot is classified as a failure. */
    if (previous.price && previous.phase == NM_PHASE_BOOT && next.cause == NM_CAUSE_FAILURE) {
        managed->billing.cause = NM_CAUSE_FAILURE;
        nm_chargeback_begin_interval(meter->chargeback, copy_interval(meter, managed));
    }
    close_interval(meter, managed);
    next.from_s = meter->time.billed_s;
    managed->billing = next;
    nm_cost_meter_resume_interval(meter, managed);
    if (begins_phase && next.price && next.phase == NM_PHASE_BOOT)
        record_launch_job(meter, managed);
    else if (next.phase == NM_PHASE_STOPPED)
        nm_cost_meter_end_usage(meter, managed->instance->name);
}

void nm_cost_meter_end_usage(nm_cost_meter_t *meter, const char *node_name)
{
    if (node_name)
        nm_chargeback_add_usage(
            meter->chargeback,
            &(nm_usage_t){.node = (char *)node_name, .end_s = nm_clock_get_time_s(meter->clock)});
}

nm_spending_t nm_cost_meter_get_spending(const nm_cost_meter_t *meter)
{
    return meter->spending;
}

static const GPtrArray *get_budgets(const nm_cost_meter_t *meter)
{
    return nm_offer_table_get_config(meter->offers)->settings->budgets;
}

nm_money_t nm_cost_meter_get_budget_remaining(const nm_cost_meter_t *meter)
{
    const nm_budget_t *budget = nm_budgets_find_entry(get_budgets(meter), NM_SCOPE_FLEET, NULL);
    if (!budget)
        return NM_UNLIMITED;
    return budget->amount + nm_cost_meter_get_granted_amount(meter, budget, NULL) -
           meter->spending.by_period[budget->period];
}

int64_t nm_cost_meter_get_budget_end_s(const nm_cost_meter_t *meter)
{
    const nm_budget_t *budget = nm_budgets_find_entry(get_budgets(meter), NM_SCOPE_FLEET, NULL);
    return budget ? nm_cost_meter_get_period_end_s(meter, budget->period) : 0;
}

int64_t nm_cost_meter_predict_exhaustion_s(const nm_cost_meter_t *meter)
{
    int64_t now_s = nm_clock_get_time_s(meter->clock);
    nm_money_t remaining = nm_cost_meter_get_budget_remaining(meter);
    if (remaining <= 0)
        return now_s;
    if (remaining == NM_UNLIMITED || !meter->total_price)
        return 0;
    double exhaustion_s =
        (double)now_s + (double)remaining / (double)meter->total_price * HOUR_S + 1;
    return exhaustion_s < (double)nm_cost_meter_get_budget_end_s(meter) ? (int64_t)exhaustion_s : 0;
}

void nm_cost_meter_schedule_budget_checks(nm_cost_meter_t *meter)
{
    nm_clock_schedule_run(meter->clock, nm_cost_meter_predict_exhaustion_s(meter));
    bool has_period[NM_PERIOD_COUNT] = {};
    NM_EACH (const nm_budget_t, budget, get_budgets(meter))
        has_period[budget->period] = true;
    for (nm_period_t period = 0; period < NM_PERIOD_COUNT; period++)
        if (has_period[period])
            nm_clock_schedule_run(meter->clock, nm_cost_meter_get_period_end_s(meter, period));
}

const GPtrArray *nm_cost_meter_get_grants(const nm_cost_meter_t *meter, nm_period_t period)
{
    return meter->grants[period];
}

nm_money_t nm_cost_meter_get_granted_amount(const nm_cost_meter_t *meter, const nm_budget_t *budget,
                                            const char *name)
{
    const nm_scoped_amount_t *grant =
        nm_scoped_amounts_find_entry(meter->grants[budget->period], budget->scope, name);
    return grant ? grant->amount : 0;
}

void nm_cost_meter_set_granted_amount(nm_cost_meter_t *meter, const nm_budget_t *budget,
                                      const char *name, nm_money_t amount)
{
    GPtrArray *grants = meter->grants[budget->period];
    g_ptr_array_remove(grants, nm_scoped_amounts_find_entry(grants, budget->scope, name));
    if (amount)
        g_ptr_array_add(grants, nm_scoped_amount_copy(
                                    &(nm_scoped_amount_t){budget->scope, (char *)name, amount}));
    nm_journal_record_change(meter->journal);
}

typedef struct {
    const nm_billing_time_t *time;
    const nm_price_correction_t *correction;
    nm_cost_change_t change;
    nm_exact_cost_t period_changes[NM_PERIOD_COUNT];
} correction_sum_t;

static bool add_corrected_node(nm_node_history_t *history, void *data, GError **)
{
    correction_sum_t *sum = data;
    const nm_price_correction_t *correction = sum->correction;
    bool is_covered = false;
    NM_EACH (const nm_billing_interval_t, interval, history->intervals) {
        if (!nm_price_correction_covers_interval(correction, interval))
            continue;
        is_covered = true;
        int64_t from_s = MAX(interval->from_s, correction->from_s);
        int64_t to_s = MIN(interval->to_s, correction->to_s);
        sum->change.first_s = MIN(sum->change.first_s, from_s);
        sum->change.last_s = MAX(sum->change.last_s, to_s);
        sum->change.old_cost += interval->price * (to_s - from_s);
        sum->change.new_cost += correction->price * (to_s - from_s);
        for (nm_period_t period = 0; period < NM_PERIOD_COUNT; period++)
            sum->period_changes[period] +=
                (correction->price - interval->price) *
                MAX(to_s - MAX(from_s, sum->time->period_start_s[period]), 0);
    }
    sum->change.node_count += is_covered;
    return true;
}

static void correct_total(nm_money_t *total, nm_exact_cost_t change)
{
    *total = MAX(*total + nm_exact_cost_to_money(change), 0);
}

bool nm_cost_meter_correct_prices(nm_cost_meter_t *meter, const nm_price_correction_t *correction,
                                  nm_cost_change_t *change, GError **error)
{
    g_autoptr(GPtrArray) open_intervals = g_ptr_array_new();
    nm_node_selection_t selection = {correction->from_s, correction->to_s, correction->size,
                                     open_intervals};
    correction_sum_t sum = {&meter->time, correction, .change.first_s = NM_UNLIMITED};
    if (!nm_node_history_visit_nodes(meter->ledger, &selection, add_corrected_node, &sum, error))
        return false;
    if (!sum.change.node_count) {
        g_set_error(error, NM_ERROR, NM_ERROR_INPUT,
                    "no running node of size %s was billed in that period; nodemgr-status --cost "
                    "--by size lists the sizes",
                    correction->size);
        return false;
    }
    if (!nm_chargeback_correct_prices(meter->chargeback, correction, error))
        return false;
    nm_ledger_add_price_correction(meter->ledger, nm_price_correction_copy(correction));
    correct_total(&meter->spending.total, sum.change.new_cost - sum.change.old_cost);
    for (nm_period_t period = 0; period < NM_PERIOD_COUNT; period++)
        correct_total(&meter->spending.by_period[period], sum.period_changes[period]);
    nm_journal_record_change(meter->journal);
    *change = sum.change;
    return true;
}

void nm_cost_meter_prune_history(nm_cost_meter_t *meter)
{
    if (!meter->ledger || !nm_clock_check_deadline(meter->clock, meter->next_prune_s))
        return;
    int64_t now_s = nm_clock_get_time_s(meter->clock);
    meter->next_prune_s = now_s + DAY_S;
    int64_t complete_from_s = nm_ledger_prune_history(meter->ledger, now_s);
    meter->history_start_s = MAX(meter->history_start_s, complete_from_s);
    nm_journal_mark_dirty(meter->journal);
}

int64_t nm_cost_meter_get_history_start_s(const nm_cost_meter_t *meter)
{
    return meter->history_start_s;
}

void nm_cost_meter_reset_history_start(nm_cost_meter_t *meter)
{
    meter->history_start_s = nm_clock_get_time_s(meter->clock);
}
