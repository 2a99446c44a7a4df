/* Renders the results of a replay as a self-contained HTML page without scripts. */
#pragma once

#include "helper/simulate/replay.h"

typedef struct {
    const char *title;
    const char *currency;
    GPtrArray *rows;        /* GStrv: the summary table, header row first */
    GPtrArray *budget_rows; /* GStrv: the budget table; omitted if it has only a header row */
    GPtrArray *notes;       /* strings, one paragraph each */
    int64_t sample_interval_s;
    const nm_replay_result_t *nodemgr_result;
    const nm_replay_result_t *baseline_result;
} nm_html_report_t;

char *nm_html_report_render_page(const nm_html_report_t *report);
