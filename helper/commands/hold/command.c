/* `nodemgr hold`: creates, lists and releases capacity holds. */
#include "helper/base/program.h"
#include "helper/base/quantity.h"
#include "helper/commands/commands.h"
#include "helper/commands/helper_client.h"
#include "helper/commands/hold/list.h"

#include <math.h>
#include <string.h>

static const char *const resource_names[] = {"cpus", "memory", "gpus", "gres", "count", NULL};
enum {
    CPUS,
    MEMORY,
    GPUS,
    GRES,
    COUNT
};

typedef struct {
    /* The arguments of --cpus, --memory, --gpus, --gres and --count, which define one bundle. */
    char *amounts[COUNT + 1];
    GStrv bundles;
    GStrv with;
    GStrv without;
    char *strategy;
    char *partition;
    char *duration;
    char *until;
    char *until_job;
    gboolean list;
    gboolean release;
    gboolean json;
} hold_options_t;

static void hold_options_clear(hold_options_t *options)
{
    for (size_t i = 0; i < G_N_ELEMENTS(options->amounts); i++)
        g_free(options->amounts[i]);
    g_strfreev(options->bundles);
    g_strfreev(options->with);
    g_strfreev(options->without);
    g_free(options->strategy);
    g_free(options->partition);
    g_free(options->duration);
    g_free(options->until);
    g_free(options->until_job);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(hold_options_t, hold_options_clear)

static bool parse_resource(int resource, const char *amount, nm_bundle_t *bundle, GError **error)
{
    if (resource == CPUS)
        return nm_quantity_parse_count(amount, 0, NM_MAX_NODE_CPUS, &bundle->cpus, error);
    if (resource == MEMORY)
        return nm_quantity_parse_mib(amount, NM_ROUND_UP, &bundle->memory_mib, error);
    if (resource == COUNT)
        return nm_quantity_parse_count(amount, 1, NM_MAX_INPUT_COUNT, &bundle->count, error);
    g_autoptr(nm_gres_t) gres =
        (resource == GPUS ? nm_quantity_parse_gpus : nm_quantity_parse_gres)(amount, error);
    if (gres && nm_gres_get_count(bundle->gres, gres->name, NULL))
        return nm_quantity_set_input_error(error, "resource '%s' is given twice", gres->name);
    if (gres && gres->count)
        g_ptr_array_add(bundle->gres, nm_gres_copy(gres));
    return gres;
}

/* Parses SPEC, such as "cpus=4,memory=8GB,count=2", and appends the bundle to HOLD. */
static bool add_bundle(nm_hold_t *hold, const char *spec, GError **error)
{
    nm_bundle_t *bundle = nm_bundle_new();
    bundle->count = 1;
    g_ptr_array_add(hold->bundles, bundle);
    g_auto(GStrv) assignments = g_strsplit(spec, ",", 0);
    for (char **assignment = assignments; *assignment; assignment++) {
        g_auto(GStrv) key_value = g_strsplit(g_strstrip(*assignment), "=", 2);
        int resource;
        if (g_strv_length(key_value) != 2)
            return nm_quantity_set_input_error(error, "'%s' is not RESOURCE=AMOUNT, such as cpus=4",
                                               *assignment);
        if (!nm_quantity_parse_enum(key_value[0], resource_names, &resource, error))
            return false;
        if (!parse_resource(resource, key_value[1], bundle, error)) {
            g_prefix_error(error, "%s: ", resource_names[resource]);
            return false;
        }
    }
    return bundle->cpus || bundle->memory_mib || bundle->gres->len ||
           nm_quantity_set_input_error(
               error, "the bundle '%s' requests no resources; give cpus, memory, gpus or gres",
               spec);
}

static bool add_bundles(nm_hold_t *hold, const hold_options_t *options, GError **error)
{
    g_autoptr(GString) option_bundle = g_string_new(NULL);
    for (int i = 0; resource_names[i]; i++)
        if (options->amounts[i])
            g_string_append_printf(option_bundle, "%s%s=%s", option_bundle->len ? "," : "",
                                   resource_names[i], options->amounts[i]);
    if (option_bundle->len && !add_bundle(hold, option_bundle->str, error))
        return false;
    for (char **spec = options->bundles; spec && *spec; spec++)
        if (!add_bundle(hold, *spec, error))
            return false;
    return hold->bundles->len ||
           nm_quantity_set_input_error(
               error,
               "the hold requests no resources; give options such as --cpus 8 --memory 16GB, or "
               "--list or --release");
}

/* Replaces *FEATURES with the names in LISTS, each of which is comma-separated. */
static bool parse_features(char *const *lists, GStrv *features, GError **error)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    for (; lists && *lists; lists++) {
        g_auto(GStrv) names = g_strsplit(*lists, ",", 0);
        for (char **name = names; *name; name++) {
            if (!nm_quantity_validate_feature(*name, error))
                return false;
            g_strv_builder_add(builder, *name);
        }
    }
    g_strfreev(*features);
    *features = g_strv_builder_end(builder);
    return true;
}

static bool parse_end_conditions(nm_hold_t *hold, const hold_options_t *options, GError **error)
{
    if (options->duration && options->until)
        return nm_quantity_set_input_error(error, "give --for '%s' or --until '%s', not both",
                                           options->duration, options->until);
    double seconds = 0;
    g_autoptr(GTimeZone) local_zone = g_time_zone_new_local();
    const char *invalid_option = NULL;
    if (options->duration && !nm_quantity_parse_seconds(options->duration, &seconds, error))
        invalid_option = "--for";
    else if (options->until &&
             !nm_quantity_parse_timestamp(options->until, local_zone, &hold->until_s, error))
        invalid_option = "--until";
    else if (options->until_job &&
             !nm_quantity_parse_count(options->until_job, 1, G_MAXUINT32, &hold->until_job, error))
        invalid_option = "--until-job";
    if (invalid_option) {
        g_prefix_error(error, "%s: ", invalid_option);
        return false;
    }
    if (options->duration)
        hold->until_s = ceil((double)g_get_real_time() / G_USEC_PER_SEC + seconds);
    return true;
}

static void create_hold(const char *name, const hold_options_t *options, GError **error)
{
    g_autoptr(nm_hold_t) hold = nm_hold_new();
    hold->name = g_strdup(name);
    hold->partition = g_strdup(options->partition);
    int strategy = NM_PACK;
    if (!nm_quantity_validate_name(name, error) || !add_bundles(hold, options, error) ||
        !parse_features(options->with, &hold->with_features, error) ||
        !parse_features(options->without, &hold->without_features, error) ||
        !parse_end_conditions(hold, options, error) ||
        (options->strategy &&
         !nm_quantity_parse_enum(options->strategy, nm_strategy_names, &strategy, error)))
        return;
    hold->strategy = strategy;
    nm_helper_send_command("hold", &nm_hold_schema, hold, error);
}

int nm_command_run_hold(int argc, char **argv, GError **error)
{
    g_auto(hold_options_t) options = {};
    // clang-format off
    const GOptionEntry entries[] = {
        {"cpus", 0, 0, G_OPTION_ARG_STRING, &options.amounts[CPUS], "CPUs in a bundle", "N"},
        {"memory", 0, 0, G_OPTION_ARG_STRING, &options.amounts[MEMORY],
         "Memory in a bundle", "AMOUNT"},
        {"gpus", 0, 0, G_OPTION_ARG_STRING, &options.amounts[GPUS], "GPUs in a bundle", "[TYPE:]N"},
        {"gres", 0, 0, G_OPTION_ARG_STRING, &options.amounts[GRES],
         "Other GRES in a bundle", "NAME:N"},
        {"count", 0, 0, G_OPTION_ARG_STRING, &options.amounts[COUNT],
         "Number of such bundles", "N"},
        {"bundle", 0, 0, G_OPTION_ARG_STRING_ARRAY, &options.bundles,
         "Another bundle, such as cpus=4,memory=8GB,count=2", "BUNDLE"},
        {"strategy", 0, 0, G_OPTION_ARG_STRING, &options.strategy,
         "pack, spread, strict-pack or strict-spread", "STRATEGY"},
        {"with", 0, 0, G_OPTION_ARG_STRING_ARRAY, &options.with,
         "Required node features", "FEATURES"},
        {"without", 0, 0, G_OPTION_ARG_STRING_ARRAY, &options.without,
         "Excluded node features", "FEATURES"},
        {"partition", 0, 0, G_OPTION_ARG_STRING, &options.partition,
         "Only in this partition", "NAME"},
        {"for", 0, 0, G_OPTION_ARG_STRING, &options.duration, "End after this duration", "TIME"},
        {"until", 0, 0, G_OPTION_ARG_STRING, &options.until, "End at this date and time", "DATE"},
        {"until-job", 0, 0, G_OPTION_ARG_STRING, &options.until_job, "End with this job", "ID"},
        {"list", 0, 0, G_OPTION_ARG_NONE, &options.list, "List the holds", NULL},
        {"release", 0, 0, G_OPTION_ARG_NONE, &options.release, "End the hold NAME", NULL},
        NM_JSON_OPTION(&options.json),
        {},
    };
    // clang-format on
    nm_syntax_t syntax = {"[NAME]",
                          "Keeps capacity ready without a job. Each bundle is placed on one node.\n"
                          "Without a name, lists the holds.",
                          entries, NULL};
    int original_argc = argc;
    if (!nm_program_parse_options(&syntax, &argc, &argv, error))
        return NM_ERROR_INPUT;
    if (argc == 1 && original_argc == 1 + options.list + options.json)
        nm_hold_print_list(options.json, error);
    else if (argc != 2 || options.list || options.json)
        nm_quantity_set_input_error(
            error, "give one NAME to create or --release a hold, or no NAME to list holds");
    else if (options.release)
        nm_helper_send_command("release", &nm_query_schema, &(nm_query_t){.name = argv[1]}, error);
    else
        create_hold(argv[1], &options, error);
    return 0;
}
