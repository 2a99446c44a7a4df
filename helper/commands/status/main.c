/* The entry point of `nodemgr-status`, which prints one view, once or repeatedly. */
#include "helper/base/program.h"
#include "helper/base/quantity.h"
#include "helper/commands/status/view.h"

#include <malloc.h>
#include <pwd.h>
#include <stdio.h>
#include <unistd.h>

#define CLEAR_SCREEN "\033[H\033[2J"

enum {
    OVERVIEW,
    CHECK,
    NODES,
    PENDING_JOBS,
    JOB,
    EVENTS,
    COST,
    BUDGETS,
    VIEW_COUNT
};
enum {
    SIZE,
    STATE,
    REASON,
    NODE,
    USER,
    ACCOUNT,
    SINCE,
    UNTIL,
    LIMIT,
    BY,
    INTERVAL,
    JOB_ID,
    VALUE_OPTION_COUNT
};
#define OPTION_BIT(option) (1 << (option))

static const struct {
    const char *name;
    nm_view_f print;
    int allowed_options; /* OPTION_BIT mask; every view also allows --interval */
} views[] = {
    [OVERVIEW] = {"the overview", nm_view_print_overview,
                  OPTION_BIT(SIZE) | OPTION_BIT(STATE) | OPTION_BIT(REASON) | OPTION_BIT(USER) |
                      OPTION_BIT(ACCOUNT)},
    [CHECK] = {"--check", nm_view_print_health_check, 0},
    [NODES] = {"--nodes", nm_view_print_nodes,
               OPTION_BIT(SIZE) | OPTION_BIT(STATE) | OPTION_BIT(NODE)},
    [PENDING_JOBS] = {"--waiting", nm_view_print_pending_jobs,
                      OPTION_BIT(REASON) | OPTION_BIT(USER) | OPTION_BIT(ACCOUNT)},
    [JOB] = {"--job", nm_view_print_job, OPTION_BIT(JOB_ID)},
    [EVENTS] = {"--events", nm_view_print_events,
                OPTION_BIT(SIZE) | OPTION_BIT(NODE) | OPTION_BIT(SINCE) | OPTION_BIT(LIMIT)},
    [COST] = {"--cost", nm_view_print_costs,
              OPTION_BIT(SIZE) | OPTION_BIT(USER) | OPTION_BIT(SINCE) | OPTION_BIT(UNTIL) |
                  OPTION_BIT(BY) | OPTION_BIT(ACCOUNT)},
    [BUDGETS] = {"--budgets", nm_view_print_budgets, OPTION_BIT(USER) | OPTION_BIT(ACCOUNT)},
};

/* Unparsed command-line values, which are never freed. */
static gboolean selected_views[VIEW_COUNT], json, csv, parsable, no_header, watch, version;
static char *option_values[VALUE_OPTION_COUNT];

#define FLAG_OPTION(name, short_name, flag, help)                                                  \
    {name, short_name, 0, G_OPTION_ARG_NONE, &flag, help, NULL}
#define VALUE_OPTION(name, short_name, option, metavar, help)                                      \
    {name, short_name, 0, G_OPTION_ARG_FILENAME, &option_values[option], help, metavar}

static const GOptionEntry option_entries[] = {
    FLAG_OPTION("nodes", 'N', selected_views[NODES], "List each node"),
    FLAG_OPTION("waiting", 'W', selected_views[PENDING_JOBS],
                "List the waiting jobs by user and reason"),
    VALUE_OPTION("job", 'j', JOB_ID, "ID", "Show the nodes launched for a job, or why none was"),
    FLAG_OPTION("events", 'e', selected_views[EVENTS], "List launches, releases and their causes"),
    FLAG_OPTION("cost", 0, selected_views[COST], "Show the cost report"),
    FLAG_OPTION("budgets", 0, selected_views[BUDGETS], "List each budget and what is left of it"),
    FLAG_OPTION("check", 0, selected_views[CHECK], "Exit with 1 if the cluster is unhealthy"),
    VALUE_OPTION("size", 0, SIZE, "SIZES", "Only these sizes"),
    VALUE_OPTION("state", 't', STATE, "STATES", "Only nodes in these states"),
    VALUE_OPTION("node", 'n', NODE, "NAME", "Only this node"),
    VALUE_OPTION("reason", 0, REASON, "REASONS", "Only jobs that wait for these reasons"),
    VALUE_OPTION("user", 'u', USER, "USER", "Only this user's jobs"),
    VALUE_OPTION("account", 'A', ACCOUNT, "ACCOUNT", "Only this account and its descendants"),
    VALUE_OPTION("by", 0, BY, "WHAT", "Cost by size (the default), user, account or job"),
    VALUE_OPTION("since", 0, SINCE, "WHEN", "From a date, or a time ago such as 7d"),
    VALUE_OPTION("until", 0, UNTIL, "WHEN", "Cost up to a date, or a time ago"),
    VALUE_OPTION("limit", 0, LIMIT, "N", "The latest N events, not 100"),
    NM_JSON_OPTION(&json),
    FLAG_OPTION("csv", 0, csv, "Print CSV"),
    FLAG_OPTION("parsable", 'P', parsable, "Separate the columns by '|'"),
    FLAG_OPTION("noheader", 0, no_header, "Omit the headings"),
    FLAG_OPTION("watch", 'w', watch, "Refresh the view repeatedly"),
    VALUE_OPTION("interval", 'i', INTERVAL, "TIME", "Watch every TIME, not every 2s"),
    FLAG_OPTION("version", 0, version, "Print the version"),
    {},
};

static const char *get_option_name(int option)
{
    const GOptionEntry *entry = option_entries;
    while (entry->arg_data != &option_values[option])
        entry++;
    return entry->long_name;
}

static bool select_view(int *view_index, GError **error)
{
    selected_views[JOB] = option_values[JOB_ID] != NULL;
    for (int i = 0; i < VIEW_COUNT; i++) {
        if (selected_views[i] && *view_index != OVERVIEW)
            return nm_quantity_set_input_error(error, "give %s or %s, not both",
                                               views[*view_index].name, views[i].name);
        if (selected_views[i])
            *view_index = i;
    }
    for (int option = 0; option < VALUE_OPTION_COUNT; option++)
        if (option_values[option] && option != INTERVAL &&
            !(views[*view_index].allowed_options & OPTION_BIT(option)))
            return nm_quantity_set_input_error(error, "--%s does not apply to %s",
                                               get_option_name(option), views[*view_index].name);
    return json + csv + parsable <= 1 ||
           nm_quantity_set_input_error(error, "give only one of --json, --csv and --parsable");
}

static bool parse_enum_filter(const char *comma_list, const char *const *names, GStrv *filter,
                              GError **error)
{
    *filter = g_strsplit(comma_list, ",", 0);
    for (char **name = *filter; *name; name++) {
        int index;
        if (!nm_quantity_parse_enum(*name, names, &index, error))
            return false;
        nm_string_replace_value(name, names[index]);
    }
    return true;
}

static bool parse_user(char *value, nm_view_t *view, GError **error)
{
    view->user = value;
    const struct passwd *user = getpwnam(value);
    if (user)
        view->uid = user->pw_uid;
    /* --cost and --budgets accept a name without a passwd entry: they filter by user name, not by
     * uid, and the ledger keeps the costs of deleted users. */
    return user || selected_views[COST] || selected_views[BUDGETS] ||
           nm_quantity_parse_count(value, 0, G_MAXUINT32, &view->uid, NULL) ||
           nm_quantity_set_input_error(error, "there is no user '%s'", value);
}

static bool parse_option_value(int option, char *value, nm_view_t *view, GError **error)
{
    switch (option) {
    case SIZE:
        g_strfreev(view->sizes);
        view->sizes = g_strsplit(value, ",", 0);
        return true;
    case STATE:
        return parse_enum_filter(value, nm_state_names, &view->states, error);
    case REASON:
        return parse_enum_filter(value, nm_reason_names, &view->reasons, error);
    case NODE:
        view->node = value;
        return true;
    case USER:
        return parse_user(value, view, error);
    case ACCOUNT:
        view->query.account = g_ascii_strdown(value, -1);
        return *value || nm_quantity_set_input_error(error, "the name is empty");
    case SINCE:
        return nm_quantity_parse_past_time(value, &view->query.from_s, error);
    case UNTIL:
        return nm_quantity_parse_past_time(value, &view->query.to_s, error);
    case LIMIT:
        return nm_quantity_parse_count(value, 1, NM_MAX_INPUT_COUNT, &view->query.limit, error);
    case BY:
        return nm_quantity_parse_enum(value, nm_grouping_names, (int *)&view->query.group_by,
                                      error);
    case JOB_ID:
        view->job = value;
        return nm_regex_is_full_match("\\d{1,10}([_+]\\d+|_\\[[\\d,:%-]+\\])?", value) ||
               nm_quantity_set_input_error(error, "'%s' is not a job id such as 7, 7_3 or 7+1",
                                           value);
    default:
        return nm_quantity_parse_seconds(value, &view->interval_s, error) &&
               (view->interval_s >= 0.1 ||
                nm_quantity_set_input_error(error, "'%s' must be at least 100ms", value));
    }
}

static bool parse_option_values(nm_view_t *view, GError **error)
{
    for (int option = 0; option < VALUE_OPTION_COUNT; option++) {
        if (option_values[option] &&
            !parse_option_value(option, option_values[option], view, error)) {
            g_prefix_error(error, "--%s: ", get_option_name(option));
            return false;
        }
    }
    nm_grouping_t group_by = view->query.group_by;
    if (selected_views[COST] && (group_by == NM_GROUP_BY_SIZE ? view->user : option_values[SIZE]))
        return nm_quantity_set_input_error(
            error, "--size needs --by size, and --user needs --by user or job");
    if (group_by == NM_GROUP_BY_ACCOUNT && view->user)
        return nm_quantity_set_input_error(error, "--user needs --by user or job");
    return !view->query.to_s || view->query.from_s <= view->query.to_s ||
           nm_quantity_set_input_error(error, "--since '%s' is after --until '%s'",
                                       option_values[SINCE], option_values[UNTIL]);
}

/* Calls PRINT every view->interval_s. Continues after an error, such as one caused by a helper
 * restart, and returns only when a write to stdout fails. */
static void watch_view(nm_view_f print, const nm_view_t *view)
{
    bool clears_screen = isatty(STDOUT_FILENO) && !view->json && view->style == NM_STYLE_ALIGNED;
    do {
        g_autoptr(GError) error = NULL;
        if (clears_screen)
            fputs(CLEAR_SCREEN, stdout);
        print(view, &error);
        if (error)
            nm_program_print_error(error);
        else if (!clears_screen && !view->json)
            putchar('\n');
        fflush(stdout);
        g_usleep(view->interval_s * G_USEC_PER_SEC);
    } while (!ferror(stdout));
}

static void view_clear(nm_view_t *view)
{
    g_strfreev(view->sizes);
    g_strfreev(view->states);
    g_strfreev(view->reasons);
    g_free(view->query.account);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(nm_view_t, view_clear)

static int run_status_command(int argc, char **argv, GError **error)
{
    nm_syntax_t syntax = {.summary = "Shows the cloud fleet, what it costs, and why jobs wait.",
                          .options = option_entries};
    int view_index = OVERVIEW;
    if (!nm_program_parse_options(&syntax, &argc, &argv, error) || !select_view(&view_index, error))
        return NM_ERROR_INPUT;
    if (version) {
        puts(PACKAGE_STRING);
        return 0;
    }
    g_auto(nm_view_t) view = {
        .json = json,
        .style = csv        ? NM_STYLE_CSV
                 : parsable ? NM_STYLE_PARSABLE
                            : NM_STYLE_ALIGNED,
        .headings = !no_header,
        .interval_s = 2,
        .sizes = g_new0(char *, 1),
    };
    if (!parse_option_values(&view, error))
        return NM_ERROR_INPUT;
    if (!watch && !option_values[INTERVAL])
        return views[view_index].print(&view, error);
    watch_view(views[view_index].print, &view);
    return 0;
}

int main(int argc, char **argv)
{
    /* Disable malloc's fastbins: consolidating them after a large response is freed takes about 14%
     * of the run time. */
    mallopt(M_MXFAST, 0);
    return nm_program_run_main("nodemgr-status", run_status_command, argc, argv);
}
