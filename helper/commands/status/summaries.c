/* The size, pending reason and error tables of the overview. Rows beyond a table's MAX_*_ROWS
 * constant are summarized in one line. */
#include "helper/commands/status/view.h"

#include <stdio.h>

constexpr int MAX_SIZE_ROWS = 5;
constexpr int MAX_REASON_ROWS = 4;
constexpr int MAX_ERROR_ROWS = 2;
constexpr int STATE_COUNT = NM_DESTROYING + 1;

typedef struct {
    const char *size;
    int64_t counts_by_state[STATE_COUNT];
    int64_t outdated;
    int64_t count;
    nm_money_t price;
} size_row_t;

typedef struct {
    const nm_pending_group_t *largest_group;
    int64_t count;
} reason_row_t;

typedef struct {
    int64_t at_s;
    int64_t retry_s;
    const char *subject;
    const char *zone;
    const char *message;
} error_row_t;

static void merge_size_row(size_row_t *row, const size_row_t *addend)
{
    for (int state = 0; state < STATE_COUNT; state++)
        row->counts_by_state[state] += addend->counts_by_state[state];
    row->outdated += addend->outdated;
    row->count += addend->count;
    row->price += addend->price;
}

static int compare_price_descending(const void *a, const void *b)
{
    const size_row_t *left = a, *right = b;
    return (left->price < right->price) - (left->price > right->price);
}

static GArray *build_size_rows(const nm_status_t *status)
{
    GArray *rows = g_array_new(false, true, sizeof(size_row_t));
    size_row_t *row = NULL;
    NM_EACH (const nm_instance_count_t, group, status->instance_counts) {
        if (!row || g_strcmp0(row->size, group->size) != 0) {
            g_array_set_size(rows, rows->len + 1);
            row = &g_array_index(rows, size_row_t, rows->len - 1);
            row->size = group->size;
        }
        size_row_t addend = {
            .outdated = group->outdated, .count = group->count, .price = group->price};
        addend.counts_by_state[group->state] = group->count;
        merge_size_row(row, &addend);
    }
    g_array_sort(rows, compare_price_descending);
    return rows;
}

static void add_size_row(nm_table_t *table, const size_row_t *row)
{
    g_autoptr(GString) states = g_string_new(NULL);
    for (int state = 0; state < STATE_COUNT; state++)
        if (row->counts_by_state[state])
            g_string_append_printf(states, "%s%" G_GINT64_FORMAT " %s", states->len ? ", " : "",
                                   row->counts_by_state[state], nm_state_names[state]);
    if (row->outdated)
        g_string_append_printf(states, " (%" G_GINT64_FORMAT " outdated)", row->outdated);
    g_autofree char *size = nm_output_truncate_string(row->size, 28);
    nm_table_add_row(table, NULL, size, nm_format_count(row->count).str,
                     nm_format_rounded_money(row->price).str, states->str);
}

static void print_nodes(const nm_status_t *status)
{
    g_autoptr(GArray) rows = build_size_rows(status);
    g_autoptr(nm_table_t) table = nm_table_new(NM_STYLE_FITTED, "SIZE >NODES >PRICE/H STATES");
    guint shown_count = rows->len > MAX_SIZE_ROWS ? MAX_SIZE_ROWS - 1 : rows->len;
    nm_short_string_t remainder_label = nm_format_count_with_noun(rows->len - shown_count, "other");
    size_row_t remainder = {.size = remainder_label.str};
    for (guint i = 0; i < rows->len; i++) {
        if (i < shown_count)
            add_size_row(table, &g_array_index(rows, size_row_t, i));
        else
            merge_size_row(&remainder, &g_array_index(rows, size_row_t, i));
    }
    if (remainder.count)
        add_size_row(table, &remainder);
    putchar('\n');
    if (!nm_table_print_rows(table, true))
        puts(status->nodes_hidden ? "Slurm's PrivateData hides the nodes." : "No nodes.");
}

static int compare_job_count_descending(const void *a, const void *b)
{
    const reason_row_t *left = a, *right = b;
    return (left->count < right->count) - (left->count > right->count);
}

static void print_pending_reasons(const nm_status_t *status)
{
    g_autoptr(GArray) rows = g_array_new(false, true, sizeof(reason_row_t));
    NM_EACH (const nm_pending_group_t, group, status->pending_groups) {
        g_array_set_size(rows, MAX(rows->len, group->reason + 1));
        reason_row_t *row = &g_array_index(rows, reason_row_t, group->reason);
        row->count += group->count;
        if (!row->largest_group || group->count > row->largest_group->count)
            row->largest_group = group;
    }
    g_array_sort(rows, compare_job_count_descending);

    g_autoptr(nm_table_t) table = nm_table_new(NM_STYLE_FITTED, ">WAITING REASON WHY");
    int64_t remaining_job_count = 0;
    for (guint i = 0; i < rows->len; i++) {
        const reason_row_t *row = &g_array_index(rows, reason_row_t, i);
        if (i >= MAX_REASON_ROWS || !row->count) {
            remaining_job_count += row->count;
            continue;
        }
        g_autofree char *message = nm_output_truncate_string(row->largest_group->message, 90);
        g_autofree char *explanation =
            g_strconcat(row->largest_group->count < row->count ? "e.g. " : "", message, NULL);
        nm_table_add_row(table,
                         row->largest_group->reason > NM_REASON_STARTING ? NM_COLOR_YELLOW : NULL,
                         nm_format_count(row->count).str,
                         nm_reason_names[row->largest_group->reason], explanation);
    }
    if (remaining_job_count)
        nm_table_add_row(table, NULL, nm_format_count(remaining_job_count).str, "others",
                         "see --waiting");
    putchar('\n');
    if (!nm_table_print_rows(table, true))
        puts("No job waits for a cloud node.");
}

static int compare_time_descending(const void *a, const void *b)
{
    const error_row_t *left = a, *right = b;
    return (left->at_s < right->at_s) - (left->at_s > right->at_s);
}

/* Returns an error_row_t for each provider error and offer backoff, newest first. Omits a
 * provider's error if it contains, or is contained in, the message of an offer backoff. */
static GArray *build_error_rows(const nm_status_t *status)
{
    GArray *rows = g_array_new(false, false, sizeof(error_row_t));
    NM_EACH (const nm_provider_status_t, provider, status->providers) {
        bool is_omitted = !provider->error;
        NM_EACH (const nm_offer_backoff_t, backoff, status->offer_backoffs)
            is_omitted =
                is_omitted || (backoff->message && (strstr(backoff->message, provider->error) ||
                                                    strstr(provider->error, backoff->message)));
        error_row_t row = {provider->error_s, provider->retry_s, provider->name, NULL,
                           provider->error};
        if (!is_omitted)
            g_array_append_val(rows, row);
    }
    NM_EACH (const nm_offer_backoff_t, backoff, status->offer_backoffs) {
        error_row_t row = {backoff->failed_s, backoff->until_s, backoff->offer, backoff->zone,
                           backoff->message};
        g_array_append_val(rows, row);
    }
    g_array_sort(rows, compare_time_descending);
    return rows;
}

static void print_errors(const nm_status_t *status)
{
    g_autoptr(GArray) rows = build_error_rows(status);
    if (!rows->len)
        return;
    g_autoptr(nm_table_t) table = nm_table_new(NM_STYLE_FITTED, ">AGO RETRY CLOUD-ERROR");
    for (guint i = 0; i < MIN(rows->len, MAX_ERROR_ROWS); i++) {
        const error_row_t *row = &g_array_index(rows, error_row_t, i);
        bool is_backing_off = row->retry_s > status->now_s;
        g_autofree char *retry =
            is_backing_off
                ? g_strconcat("in ", nm_format_duration(row->retry_s - status->now_s).str, NULL)
                : g_strdup("now");
        g_autofree char *description =
            g_strdup_printf("%s%s%s: %s", row->subject, row->zone ? " in " : "",
                            row->zone ? row->zone : "", row->message);
        g_autofree char *truncated_description = nm_output_truncate_string(description, 115);
        nm_table_add_row(table, is_backing_off ? NM_COLOR_YELLOW : NULL,
                         nm_format_duration(status->now_s - row->at_s).str, retry,
                         truncated_description);
    }
    putchar('\n');
    nm_table_print_rows(table, true);
    if (rows->len > MAX_ERROR_ROWS)
        printf("and %u more: see --events\n", rows->len - MAX_ERROR_ROWS);
}

void nm_view_print_summaries(const nm_status_t *status)
{
    print_nodes(status);
    print_pending_reasons(status);
    print_errors(status);
}
