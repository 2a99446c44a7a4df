#include "helper/base/table.h"

#include <csv.h>
#include <libsmartcols.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define COLUMN_GAP "  "

struct nm_table {
    nm_table_style_t style;
    GStrv headings;
    guint column_count;
    GPtrArray *cells;  /* in row-major order, starting with the headings */
    GPtrArray *colors; /* one escape sequence or NULL per row */
};

nm_table_t *nm_table_new(nm_table_style_t style, const char *headings)
{
    nm_table_t *table = g_new(nm_table_t, 1);
    table->style = style;
    table->headings = g_strsplit(headings, " ", 0);
    table->column_count = g_strv_length(table->headings);
    table->cells = g_ptr_array_new_with_free_func(g_free);
    table->colors = g_ptr_array_new();
    for (char **heading = table->headings; *heading; heading++) {
        const char *name = *heading + (**heading == '>');
        g_ptr_array_add(table->cells,
                        style == NM_STYLE_CSV ? g_ascii_strdown(name, -1) : g_strdup(name));
    }
    g_ptr_array_add(table->colors, NULL);
    return table;
}

void nm_table_free(nm_table_t *table)
{
    g_strfreev(table->headings);
    g_ptr_array_unref(table->cells);
    g_ptr_array_unref(table->colors);
    g_free(table);
}

void nm_table_add_row(nm_table_t *table, const char *color, ...)
{
    va_list cells;
    va_start(cells, color);
    for (guint index = 0; index < table->column_count; index++)
        g_ptr_array_add(table->cells, nm_output_sanitize_string(va_arg(cells, const char *)));
    va_end(cells);
    g_ptr_array_add(table->colors, (char *)color);
}

static void print_csv_cell(const char *cell)
{
    char first = cell[strspn(cell, " ")];
    bool is_formula = first && strchr("=+-@", first) && cell[1];
    g_autofree char *escaped = g_strconcat(is_formula ? "'" : "", cell, NULL);
    if (strpbrk(escaped, ",;\""))
        csv_fwrite(stdout, escaped, strlen(escaped));
    else
        fputs(escaped, stdout);
}

static int print_delimited_rows(const nm_table_t *table, bool with_headings)
{
    bool is_csv = table->style == NM_STYLE_CSV;
    for (guint i = with_headings ? 0 : table->column_count; i < table->cells->len; i++) {
        if (is_csv)
            print_csv_cell(table->cells->pdata[i]);
        else
            fputs(g_strdelimit(table->cells->pdata[i], "|", '/'), stdout);
        putchar((i + 1) % table->column_count ? (is_csv ? ',' : '|') : '\n');
    }
    return table->colors->len - !with_headings;
}

static int compute_last_column_width(const nm_table_t *table)
{
    if (table->style == NM_STYLE_ALIGNED && !isatty(STDOUT_FILENO))
        return G_MAXINT;
    int available_width = nm_output_get_terminal_width();
    for (guint index = 0; index + 1 < table->column_count; index++) {
        long max_width = 0;
        for (guint i = index; i < table->cells->len; i += table->column_count)
            max_width = MAX(max_width, g_utf8_strlen(table->cells->pdata[i], -1));
        available_width -= max_width + strlen(COLUMN_GAP);
    }
    return available_width;
}

static struct libscols_table *create_layout(const nm_table_t *table)
{
    struct libscols_table *layout = scols_new_table();
    scols_table_set_termforce(layout, SCOLS_TERMFORCE_NEVER);
    scols_table_set_column_separator(layout, COLUMN_GAP);
    scols_table_enable_colors(layout, *nm_output_get_color_escape(NM_COLOR_RESET) != '\0');
    for (guint index = 0; index < table->column_count; index++) {
        bool is_right_aligned = table->headings[index][0] == '>';
        bool wraps = !is_right_aligned && index + 1 == table->column_count;
        struct libscols_column *column =
            scols_table_new_column(layout, table->cells->pdata[index], 0,
                                   is_right_aligned ? SCOLS_FL_RIGHT
                                   : wraps          ? SCOLS_FL_WRAP
                                                    : 0);
        if (wraps) {
            scols_column_set_wrapfunc(column, scols_wrapnl_chunksize, scols_wrapnl_nextchunk, NULL);
            scols_column_set_safechars(column, "\n");
        }
    }
    return layout;
}

static int print_aligned_rows(const nm_table_t *table, bool with_headings)
{
    struct libscols_table *layout = create_layout(table);
    scols_table_enable_noheadings(layout, !with_headings);
    int available_width = compute_last_column_width(table);
    for (guint row = 1; row < table->colors->len; row++) {
        struct libscols_line *line = scols_table_new_line(layout, NULL);
        char **cells = (char **)table->cells->pdata + row * table->column_count;
        for (guint index = 0; index + 1 < table->column_count; index++)
            scols_line_set_data(line, index, cells[index]);
        g_autofree char *last_cell =
            nm_output_wrap_string(cells[table->column_count - 1], available_width);
        scols_line_set_data(line, table->column_count - 1, last_cell);
        if (table->colors->pdata[row])
            scols_line_set_color(line, table->colors->pdata[row]);
    }
    g_autofree char *output = NULL;
    scols_print_table_to_string(layout, &output);
    scols_unref_table(layout);

    int line_count = 0;
    char *rest;
    for (char *line = output ? strtok_r(output, "\n", &rest) : NULL; line;
         line = strtok_r(NULL, "\n", &rest), line_count++)
        puts(g_strchomp(line));
    return line_count;
}

int nm_table_print_rows(const nm_table_t *table, bool with_headings)
{
    return table->style >= NM_STYLE_PARSABLE ? print_delimited_rows(table, with_headings)
                                             : print_aligned_rows(table, with_headings);
}
