#include "helper/simulate/html_report.h"

#include <math.h>

/* Chart geometry in SVG units. */
constexpr int WIDTH = 900;
constexpr int HEIGHT = 220;
constexpr int LEFT_MARGIN = 70;
constexpr int RIGHT_MARGIN = 20;
constexpr int TOP_MARGIN = 12;
constexpr int BOTTOM_MARGIN = 42;
constexpr int PLOT_WIDTH = WIDTH - LEFT_MARGIN - RIGHT_MARGIN;
constexpr int PLOT_HEIGHT = HEIGHT - TOP_MARGIN - BOTTOM_MARGIN;
constexpr int X_AXIS_Y = HEIGHT - BOTTOM_MARGIN;

static const char stylesheet[] =
    ":root{color-scheme:light dark;--nodemgr:#1f6fd0;--baseline:#c45a10;--grid:#8884}"
    "@media(prefers-color-scheme:dark){:root{--nodemgr:#6aa9f5;--baseline:#f0a060}}"
    "body{font:16px/1.5 system-ui,sans-serif;max-width:900px;margin:2em auto;padding:0 1em}"
    "h1{font-size:1.5em;overflow-wrap:anywhere}h2{font-size:1.1em;margin:1.5em 0 0}"
    "div{overflow-x:auto}table{border-collapse:collapse;font-variant-numeric:tabular-nums}"
    "td,th{padding:.3em .8em;text-align:right;border-bottom:1px solid var(--grid)}"
    "tr>:first-child{text-align:left;padding-left:0}"
    "svg{width:100%;min-width:600px}text{font-size:13px;fill:currentColor}line{stroke:var(--grid)}"
    "polyline{fill:none;stroke:currentColor;stroke-width:1.5;stroke-linejoin:round}"
    ".nodemgr{color:var(--nodemgr)}.baseline{color:var(--baseline);stroke-dasharray:6 4}"
    "h2 span{font-weight:normal;margin-left:1em}rect{fill:transparent}rect:hover{fill:var(--grid)}";

typedef struct {
    const char *title;
    double (*get_value)(const nm_replay_sample_t *sample);
    /* True for the cost chart, the only chart that also plots baseline_result. */
    bool is_cost;
} chart_t;

static double get_node_count(const nm_replay_sample_t *sample)
{
    return (double)sample->node_count;
}

static double get_pending_job_count(const nm_replay_sample_t *sample)
{
    return (double)sample->pending_job_count;
}

static double get_cost(const nm_replay_sample_t *sample)
{
    return sample->cost;
}

static const chart_t charts[] = {
    {"Nodes", get_node_count, false},
    {"Pending jobs", get_pending_job_count, false},
    {"Cumulative cost", get_cost, true},
};

typedef struct {
    GString *html;
    const nm_html_report_t *report;
    const chart_t *chart;
    guint sample_count;
    double y_axis_max;
    const char *time_unit;
    double time_units_per_sample;
} plot_t;

G_GNUC_PRINTF(2, 3) static void append_markup(GString *html, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *markup = g_markup_vprintf_escaped(format, arguments);
    va_end(arguments);
    g_string_append(html, markup);
}

/* Returns the chart's value for sample INDEX of RESULT. If INDEX is past the last sample, returns 0
 * for a node or job count, and the last sample's value for the cost. */
static double get_sample_value(const plot_t *plot, const nm_replay_result_t *result, guint index)
{
    const GArray *samples = result->samples;
    if (index >= samples->len && !plot->chart->is_cost)
        return 0;
    return plot->chart->get_value(
        &g_array_index(samples, nm_replay_sample_t, MIN(index, samples->len - 1)));
}

static double compute_x_coordinate(const plot_t *plot, double sample_index)
{
    return LEFT_MARGIN + PLOT_WIDTH * sample_index / plot->sample_count;
}

static double compute_y_coordinate(const plot_t *plot, double value)
{
    return X_AXIS_Y - PLOT_HEIGHT * value / plot->y_axis_max;
}

/* Returns the smallest of 1, 2 or 5 times a power of 10 that divides RANGE into at most
 * MAX_INTERVALS intervals. */
static double choose_tick_spacing(double range, int max_intervals)
{
    double power = pow(10, floor(log10(range / max_intervals)));
    double ratio = range / max_intervals / power;
    return power * (ratio <= 1 ? 1 : ratio <= 2 ? 2 : ratio <= 5 ? 5 : 10);
}

static void append_y_axis(plot_t *plot, double max_value)
{
    double spacing =
        MAX(choose_tick_spacing(MAX(max_value, 0.01), 4), plot->chart->is_cost ? 0.01 : 1);
    int tick_count = MAX(1, (int)ceil(max_value / spacing));
    plot->y_axis_max = tick_count * spacing;
    for (int i = 0; i <= tick_count; i++) {
        double y = compute_y_coordinate(plot, i * spacing);
        append_markup(plot->html,
                      "<line x1='%d' x2='%d' y1='%.1f' y2='%.1f'/>"
                      "<text x='%d' y='%.1f' text-anchor='end'>%.12g</text>",
                      LEFT_MARGIN, WIDTH - RIGHT_MARGIN, y, y, LEFT_MARGIN - 8, y + 4, i * spacing);
    }
}

static void append_x_axis(const plot_t *plot)
{
    double duration = plot->sample_count * plot->time_units_per_sample;
    double spacing = choose_tick_spacing(duration, 10);
    for (int i = 0; i * spacing <= duration; i++)
        append_markup(plot->html, "<text x='%.1f' y='%d' text-anchor='middle'>%g</text>",
                      compute_x_coordinate(plot, i * spacing / plot->time_units_per_sample),
                      X_AXIS_Y + 18, i * spacing);
    append_markup(plot->html,
                  "<text x='%d' y='%d' text-anchor='middle'>%s since the first job</text>",
                  LEFT_MARGIN + PLOT_WIDTH / 2, HEIGHT - 4, plot->time_unit);
}

static void append_series(const plot_t *plot, const nm_replay_result_t *result,
                          const char *css_class)
{
    append_markup(plot->html, "<polyline class='%s' points='%d,%d", css_class, LEFT_MARGIN,
                  X_AXIS_Y);
    for (guint i = 0; i < plot->sample_count; i++)
        g_string_append_printf(plot->html, " %.1f,%.1f", compute_x_coordinate(plot, i + 1),
                               compute_y_coordinate(plot, get_sample_value(plot, result, i)));
    g_string_append(plot->html, "'/>");
}

static void append_tooltips(const plot_t *plot)
{
    for (guint i = 0; i < plot->sample_count; i++) {
        append_markup(
            plot->html, "<rect x='%.1f' y='%d' width='%.1f' height='%d'><title>%.1f %s: %.*f",
            compute_x_coordinate(plot, i + 0.5), TOP_MARGIN,
            compute_x_coordinate(plot, 1) - LEFT_MARGIN, PLOT_HEIGHT,
            (i + 1) * plot->time_units_per_sample, plot->time_unit, plot->chart->is_cost ? 2 : 0,
            get_sample_value(plot, plot->report->nodemgr_result, i));
        if (plot->chart->is_cost)
            append_markup(plot->html, ", stock Slurm %.2f",
                          get_sample_value(plot, plot->report->baseline_result, i));
        g_string_append(plot->html, "</title></rect>");
    }
}

static void append_chart(GString *html, const nm_html_report_t *report, const chart_t *chart)
{
    plot_t plot = {html, report, chart,
                   .sample_count = MAX(report->nodemgr_result->samples->len,
                                       report->baseline_result->samples->len)};
    int64_t duration_s = plot.sample_count * report->sample_interval_s;
    int unit_s = duration_s > 3 * 86400 ? 86400 : duration_s > 3 * 3600 ? 3600 : 60;
    plot.time_unit = unit_s == 86400 ? "days" : unit_s == 3600 ? "hours" : "minutes";
    plot.time_units_per_sample = (double)report->sample_interval_s / unit_s;
    double max_value = chart->is_cost ? report->baseline_result->cost : 0;
    for (guint i = 0; i < plot.sample_count; i++)
        max_value = MAX(max_value, get_sample_value(&plot, report->nodemgr_result, i));

    append_markup(html, "<h2>%s", chart->title);
    if (chart->is_cost)
        append_markup(html,
                      " (%s) <span class='nodemgr'>&#x2501; nodemgr</span> "
                      "<span class='baseline'>&#x2505; stock Slurm</span>",
                      report->currency);
    append_markup(html, "</h2><div><svg viewBox='0 0 %d %d' role='img' aria-label='%s over time'>",
                  WIDTH, HEIGHT, chart->title);
    append_y_axis(&plot, max_value);
    append_x_axis(&plot);
    if (chart->is_cost)
        append_series(&plot, report->baseline_result, "baseline");
    append_series(&plot, report->nodemgr_result, "nodemgr");
    append_tooltips(&plot);
    g_string_append(html, "</svg></div>\n");
}

static void append_table(GString *html, const GPtrArray *rows)
{
    g_string_append(html, "<div><table>");
    NM_EACH (char *, cells, rows) {
        bool is_header = cells == rows->pdata[0];
        g_string_append(html, "<tr>");
        for (char **cell = cells; *cell; cell++)
            append_markup(html, is_header ? "<th>%s</th>" : "<td>%s</td>", *cell);
        g_string_append(html, "</tr>");
    }
    g_string_append(html, "</table></div>\n");
}

char *nm_html_report_render_page(const nm_html_report_t *report)
{
    GString *html = g_string_new("<!DOCTYPE html>\n<html lang='en'><meta charset='utf-8'>"
                                 "<meta name='viewport' content='width=device-width'>");
    append_markup(html, "<title>%s</title><style>", report->title);
    g_string_append(html, stylesheet);
    append_markup(html, "</style>\n<h1>%s</h1>", report->title);
    append_table(html, report->rows);
    if (report->budget_rows->len > 1)
        append_table(html, report->budget_rows);
    NM_EACH (const char, note, report->notes)
        append_markup(html, "<p>%s</p>\n", note);
    for (size_t i = 0; i < G_N_ELEMENTS(charts); i++)
        append_chart(html, report, &charts[i]);
    g_string_append(html, "</html>\n");
    return g_string_free(html, false);
}
