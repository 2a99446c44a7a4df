#include "helper/reconciler/pass_history.h"

#include "helper/ledger/cost_report.h"

constexpr int INTERRUPTION_RETENTION_S = 300;

struct nm_pass_history {
    bool private_jobs;
    bool private_nodes;
    int64_t usage_through_s;
    GPtrArray *interruptions;

    /* The fields below are not stored in the ledger. */
    nm_clock_t *clock;
    nm_journal_t *journal;
    nm_report_t *report;
};

// clang-format off
NM_DEFINE_STATE_SECTION(pass_history,
    NM_FIELD(pass_history, BOOL, private_jobs, "private_jobs"),
    NM_FIELD(pass_history, BOOL, private_nodes, "private_nodes"),
    NM_FIELD(pass_history, INT, usage_through_s, "usage_through_s"),
    NM_FIELD(pass_history, LIST, interruptions, "interruptions", .detail = &nm_interruption_schema));
// clang-format on

nm_pass_history_t *nm_pass_history_new(nm_global_state_t *state, nm_clock_t *clock,
                                       nm_journal_t *journal)
{
    nm_pass_history_t *history = nm_global_state_load_section(state, &section_schema);
    history->clock = clock;
    history->journal = journal;
    history->report = nm_report_new();
    /* Jobs and nodes are private until a pass reports Slurm's PrivateData. */
    if (nm_global_state_is_new(state))
        history->private_jobs = history->private_nodes = true;
    return history;
}

void nm_pass_history_free(nm_pass_history_t *history)
{
    nm_report_free(history->report);
    nm_schema_free_value(&section_schema, history);
}

void nm_pass_history_set_report(nm_pass_history_t *history, nm_report_t *report)
{
    nm_report_free(history->report);
    history->report = report;
    if (history->private_jobs != report->private_jobs ||
        history->private_nodes != report->private_nodes)
        nm_journal_mark_dirty(history->journal);
    history->private_jobs = report->private_jobs;
    history->private_nodes = report->private_nodes;
    history->usage_through_s = report->snapshot_s;
}

const nm_report_t *nm_pass_history_get_report(const nm_pass_history_t *history)
{
    return history->report;
}

bool nm_pass_history_has_hidden_jobs(const nm_pass_history_t *history, int64_t uid)
{
    return uid != NM_ALL_USERS && history->private_jobs;
}

bool nm_pass_history_has_hidden_nodes(const nm_pass_history_t *history, int64_t uid)
{
    return uid != NM_ALL_USERS && history->private_nodes;
}

int64_t nm_pass_history_get_usage_end_s(const nm_pass_history_t *history)
{
    return history->usage_through_s;
}

void nm_pass_history_clamp_usage_time(nm_pass_history_t *history)
{
    history->usage_through_s = MIN(history->usage_through_s, nm_clock_get_time_s(history->clock));
}

void nm_pass_history_record_interruption(nm_pass_history_t *history,
                                         const nm_interruption_t *interruption)
{
    nm_interruption_t *stored = NULL;
    NM_EACH (nm_interruption_t, candidate, history->interruptions)
        stored = candidate->job == interruption->job ? candidate : stored;
    if (!stored)
        g_ptr_array_add(history->interruptions, stored = nm_interruption_new());
    if (stored->job != interruption->job || stored->start_s != interruption->start_s)
        nm_journal_record_change(history->journal);
    stored->job = interruption->job;
    stored->start_s = interruption->start_s;
    stored->recorded_s = nm_clock_get_time_s(history->clock);
}

void nm_pass_history_expire_interruptions(nm_pass_history_t *history)
{
    for (guint i = history->interruptions->len; i-- > 0;) {
        const nm_interruption_t *interruption = history->interruptions->pdata[i];
        if (nm_clock_check_deadline(history->clock,
                                    interruption->recorded_s + INTERRUPTION_RETENTION_S))
            g_ptr_array_remove_index(history->interruptions, i);
    }
}

const GPtrArray *nm_pass_history_get_interruptions(const nm_pass_history_t *history)
{
    return history->interruptions;
}
