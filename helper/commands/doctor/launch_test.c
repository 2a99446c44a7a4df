#include "helper/commands/doctor/launch_test.h"

#include <glib-unix.h>
#include <stdio.h>

#include "helper/base/output.h"
#include "helper/base/quantity.h"
#include "helper/commands/doctor/fleet.h"
#include "helper/join/join.h"
#include "helper/providers/call_result.h"
#include "helper/site/scontrol.h"
#include "shared/model/snapshot.h"

#define TOKEN_PREFIX "trial"
constexpr int MAX_CREATE_ATTEMPTS = 4;
constexpr int COMMENT_TIMEOUT_S = 10;
constexpr int DESTROY_TIMEOUT_S = 600;
constexpr int POWEROFF_MARGIN_S = 300;

typedef struct {
    const nm_config_t *config;
    const nm_offer_t *offer;
    const nm_driver_t *driver;
    nm_provider_t *provider;
    char *prefix;
    char *token;

    nm_machine_t *machine; /* from the latest create or list response; NULL until created */
    char *node;
    double requested_s;
    /* True if a create call succeeded or had an unknown outcome, and no listing has contained its
     * machine yet. */
    bool may_be_unlisted;
    bool interrupted;
    char *step_message; /* the current step's result or failure reason */
} launch_test_t;

static double get_monotonic_time_s(void)
{
    return (double)g_get_monotonic_time() / G_USEC_PER_SEC;
}

/* Sets test->step_message from FORMAT, and returns PASSED. */
G_GNUC_PRINTF(3, 4)
static bool set_step_result(launch_test_t *test, bool passed, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *step_message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_free(test->step_message);
    test->step_message = nm_output_sanitize_string(step_message);
    return passed;
}

static gboolean set_flag(void *flag)
{
    *(bool *)flag = true;
    return G_SOURCE_CONTINUE;
}

/* Runs the main loop for half of the driver's list_interval_s, and at least 500 ms. Returns false
 * if DEADLINE_S has passed. */
static bool wait_for_next_poll(const launch_test_t *test, double deadline_s)
{
    bool has_elapsed = false;
    guint timer =
        g_timeout_add(MAX(test->driver->list_interval_s, 1) * 500, set_flag, &has_elapsed);
    while (!has_elapsed)
        g_main_context_iteration(NULL, true);
    g_source_remove(timer);
    return get_monotonic_time_s() < deadline_s;
}

/* Returns scontrol's output. On failure, sets test->step_message and returns NULL. */
static char *run_scontrol(launch_test_t *test, const char *command, const char *entity,
                          const char *name)
{
    g_autoptr(GError) error = NULL;
    char *output = nm_scontrol_run_command(command, entity, name, &error);
    if (!output)
        set_step_result(test, false, "%s", error->message);
    return output;
}

static bool run_slurm_step(launch_test_t *test)
{
    g_autoptr(GError) error = NULL;
    bool is_up = nm_scontrol_ping_controller(&error);
    return set_step_result(test, is_up, "%s", is_up ? "the controller responds" : error->message);
}

/* Returns the script of nm_join_build_script with two changes: the node joins no cloud partition,
 * and the machine powers off after boot_timeout_s + POWEROFF_MARGIN_S in case this process is
 * killed. */
static char *build_user_data(const launch_test_t *test)
{
    g_autoptr(nm_settings_t) settings = nm_settings_copy(test->config->settings);
    nm_string_replace_value(&settings->prefix, test->prefix);
    nm_config_t config = *test->config;
    config.settings = settings;
    nm_offer_t offer = *test->offer;
    offer.features = (char *[]){"trial", NULL};
    g_autofree char *script = nm_join_build_script(&config, &offer, test->driver);
    return g_strdup_printf("%s(sleep %" PRId64 "; poweroff) </dev/null >/dev/null 2>&1 &\n", script,
                           MIN(settings->boot_timeout_s, G_MAXINT32) + POWEROFF_MARGIN_S);
}

static void create_machine_in_zone(launch_test_t *test, const char *zone, nm_call_result_t *result)
{
    const nm_launch_template_t *launch_template =
        g_hash_table_lookup(test->config->launch_templates, test->offer->id);
    g_autofree char *user_data = build_user_data(test);
    g_free(test->token);
    test->token = g_strdup_printf(TOKEN_PREFIX "%08x%08x", g_random_int(), g_random_int());
    nm_create_request_t request = {.token = test->token,
                                   .offer = test->offer,
                                   .options = launch_template->options,
                                   .zone = zone,
                                   .count = 1,
                                   .all_or_nothing = true,
                                   .user_data = user_data,
                                   .prefix = test->prefix};
    for (int attempt = 1;; attempt++) {
        nm_call_result_clear(result);
        test->driver->create(test->provider, &request, nm_call_result_store_response, result);
        nm_call_result_wait_for_response(result);
        test->requested_s = get_monotonic_time_s();
        bool is_outcome_unknown = g_error_matches(result->error, NM_CLOUD_ERROR, NM_CLOUD_UNKNOWN);
        test->may_be_unlisted |= is_outcome_unknown || result->results->len;
        if (attempt == MAX_CREATE_ATTEMPTS || test->interrupted ||
            !(is_outcome_unknown ||
              g_error_matches(result->error, NM_CLOUD_ERROR, NM_CLOUD_THROTTLED)))
            return;
        wait_for_next_poll(test, 0);
    }
}

static bool run_create_step(launch_test_t *test)
{
    g_auto(nm_call_result_t) result = {.schema = &nm_machine_schema};
    char *const *zone = test->offer->zones;
    create_machine_in_zone(test, *zone, &result);
    while (g_error_matches(result.error, NM_CLOUD_ERROR, NM_CLOUD_CAPACITY) && zone[0] && zone[1])
        create_machine_in_zone(test, *++zone, &result);
    if (!result.results->len)
        return set_step_result(test, false, "%s",
                               result.error ? result.error->message
                                            : "the provider returned no machine");
    test->machine = nm_machine_copy(result.results->pdata[0]);
    test->node = g_strconcat(test->prefix, "-", test->machine->id, NULL);
    return set_step_result(test, true, "%s, of type %s%s%s", test->machine->id, test->offer->type,
                           *zone ? " in " : "", *zone ?: "");
}

static bool list_machines(launch_test_t *test, nm_call_result_t *result)
{
    test->driver->list(test->provider, nm_call_result_store_response, result);
    if (!nm_call_result_wait_for_response(result))
        return set_step_result(test, false, "%s", result->error->message);
    NM_EACH (const nm_machine_t, machine, result->results) {
        if (g_strcmp0(machine->token, test->token) == 0) {
            nm_machine_free(test->machine);
            test->machine = nm_machine_copy(machine);
            test->may_be_unlisted = false;
        }
    }
    return true;
}

/* Updates test->machine from a listing. Returns false, with test->step_message set, if the test is
 * interrupted, the list call fails with a non-retryable error, or the machine is neither starting
 * nor running. */
static bool poll_machine(launch_test_t *test)
{
    g_auto(nm_call_result_t) result = {.schema = &nm_machine_schema};
    if (!list_machines(test, &result))
        return result.error->code == NM_CLOUD_THROTTLED || result.error->code == NM_CLOUD_UNKNOWN;
    if (test->interrupted)
        return set_step_result(test, false, "interrupted");
    return test->machine->state <= NM_MACHINE_RUNNING ||
           set_step_result(test, false, "the instance no longer runs: %s",
                           test->machine->message ?: "the provider reported no reason");
}

static double get_boot_deadline_s(const launch_test_t *test)
{
    return test->requested_s + test->config->settings->boot_timeout_s;
}

static bool run_list_step(launch_test_t *test)
{
    set_step_result(test, false,
                    "the instance was not listed as running, with its tags and an address, within "
                    "timeouts.boot");
    while (poll_machine(test)) {
        const nm_machine_t *machine = test->machine;
        if (!test->may_be_unlisted && machine->state == NM_MACHINE_RUNNING && machine->address)
            return set_step_result(test, true, "running at %s", machine->address);
        if (!wait_for_next_poll(test, get_boot_deadline_s(test)))
            break;
    }
    return false;
}

static int64_t extract_integer(const char *node, const char *pattern)
{
    g_autofree char *digits = nm_regex_extract_group(node, pattern);
    return digits ? g_ascii_strtoll(digits, NULL, 10) : 0;
}

static bool check_node_resources(launch_test_t *test, const char *node)
{
    const nm_offer_t *offer = test->offer;
    int64_t cpus = extract_integer(node, " CPUTot=(\\d+)");
    int64_t gpus = extract_integer(node, " Gres=gpu:(?:[^:,( ]+:)?(\\d+)");
    int64_t expected_gpus = nm_gres_get_count(offer->gres, "gpu", NULL);
    g_autofree char *reason =
        strstr(node, "INVALID_REG") ? nm_regex_extract_group(node, " Reason=([^[]*)") : NULL;
    if (reason)
        return set_step_result(test, false, "Slurm found %s invalid: %s", test->node, reason);
    if (cpus < offer->cpus || gpus < expected_gpus)
        return set_step_result(test, false,
                               "%s has %" PRId64 " CPUs and %" PRId64
                               " GPUs, but its size specifies %" PRId64 " and %" PRId64,
                               test->node, cpus, gpus, offer->cpus, expected_gpus);
    return set_step_result(test, true,
                           "%s registered with %" PRId64 " CPUs, %" PRId64 " GPUs and %" PRId64
                           " MiB (%" PRId64 " expected)",
                           test->node, cpus, gpus, extract_integer(node, " RealMemory=(\\d+)"),
                           offer->usable_mib);
}

/* Sets test->step_message to the failure cause in the node's Comment, and returns false. Polls for
 * up to COMMENT_TIMEOUT_S, because the join script can set Comment only after the node
 * registers. */
static bool report_script_failure(launch_test_t *test)
{
    double deadline_s = get_monotonic_time_s() + COMMENT_TIMEOUT_S;
    do {
        g_autofree char *node = run_scontrol(test, "show", "node", test->node);
        g_autofree char *cause =
            node ? nm_regex_extract_group(node, " Comment=(?!\\(null\\))(.+)") : NULL;
        if (cause)
            return set_step_result(test, false, "%s", g_strstrip(cause));
    } while (wait_for_next_poll(test, deadline_s));
    return set_step_result(test, false, "its bootstrap lines or its ready check failed");
}

static bool run_join_step(launch_test_t *test)
{
    do {
        g_autofree char *node = run_scontrol(test, "show", "node", test->node);
        if (node && strstr(node, NM_FAILED_FEATURE))
            return report_script_failure(test);
        if (node && strstr(node, " CPUTot="))
            return check_node_resources(test, node);
        if (!poll_machine(test))
            return false;
    } while (wait_for_next_poll(test, get_boot_deadline_s(test)));
    return set_step_result(
        test, false,
        "%s ran but never registered; check that the image has Slurm and the munge key, that it "
        "can reach the controller's port, and /var/log/nodemgr-join.log on it",
        test->node);
}

/* Destroys test->machine and any machine of test->offer that an earlier, killed launch test leaked.
 * Returns true if a listing confirms that no such machine remains. */
static bool destroy_test_machines(launch_test_t *test)
{
    g_auto(nm_call_result_t) listing = {.schema = &nm_machine_schema};
    g_autoptr(GStrvBuilder) id_builder = g_strv_builder_new();
    bool listed = list_machines(test, &listing);
    bool has_remaining = test->may_be_unlisted &&
                         get_monotonic_time_s() < test->requested_s + test->driver->list_lag_s;
    if (test->machine && (!listed || test->may_be_unlisted))
        g_strv_builder_add(id_builder, test->machine->id);
    NM_EACH (const nm_machine_t, machine, listing.results) {
        if (g_strcmp0(machine->offer, test->offer->id) != 0 ||
            machine->state == NM_MACHINE_DESTROYED ||
            !g_str_has_prefix(machine->token ?: "", TOKEN_PREFIX))
            continue;
        has_remaining = true;
        if (machine->state != NM_MACHINE_DESTROYING)
            g_strv_builder_add(id_builder, machine->id);
    }
    g_auto(GStrv) ids = g_strv_builder_end(id_builder);
    g_auto(nm_call_result_t) result = {.schema = &nm_machine_schema};
    if (*ids) {
        test->driver->destroy(test->provider, ids, nm_call_result_store_response, &result);
        if (!nm_call_result_wait_for_response(&result))
            set_step_result(test, false, "%s", result.error->message);
    }
    const GError *error = result.error ?: listing.error;
    test->interrupted |= error && (error->code == NM_CLOUD_AUTH || error->code == NM_CLOUD_CONFIG);
    return listed && !has_remaining;
}

static bool run_destroy_step(launch_test_t *test)
{
    double deadline_s = get_monotonic_time_s() + DESTROY_TIMEOUT_S;
    bool is_destroyed;
    test->interrupted = false;
    set_step_result(test, false, "the instance still exists");
    while (!(is_destroyed = destroy_test_machines(test)) && !test->interrupted &&
           wait_for_next_poll(test, deadline_s))
        continue;
    if (!is_destroyed)
        return set_step_result(
            test, false,
            "%s; it may still be billed, so destroy what is tagged nodemgr-cluster=%s-trial",
            test->step_message, test->config->cluster);
    g_autofree char *node = test->node ? run_scontrol(test, "show", "node", test->node) : NULL;
    if (node && strstr(node, " CPUTot=")) {
        g_autofree char *node_argument = g_strconcat("NodeName=", test->node, NULL);
        g_autofree char *deleted = run_scontrol(test, "delete", node_argument, NULL);
        if (!deleted)
            return set_step_result(test, false,
                                   "the instance is destroyed, but Slurm did not delete %s: %s",
                                   node_argument, test->step_message);
    }
    return set_step_result(test, true, "no instance or node remains");
}

static bool run_step(launch_test_t *test, const char *name, bool (*step)(launch_test_t *),
                     GError **error)
{
    double start_s = get_monotonic_time_s();
    bool passed = step(test);
    printf("%-6s %-7s %5.1f s  %s\n", passed ? "ok" : "FAILED", name,
           get_monotonic_time_s() - start_s, test->step_message);
    fflush(stdout);
    if (!passed && !*error)
        g_set_error(error, NM_ERROR, NM_ERROR_FAILED, "the %s step failed", name);
    return passed;
}

static void run_steps(launch_test_t *test, GError **error)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    if (!run_step(test, "slurm", run_slurm_step, error))
        return;
    guint signal_sources[G_N_ELEMENTS(signals)];
    for (size_t i = 0; i < G_N_ELEMENTS(signals); i++)
        signal_sources[i] = g_unix_signal_add(signals[i], set_flag, &test->interrupted);
    signal(SIGPIPE, SIG_IGN);

    if (run_step(test, "create", run_create_step, error) &&
        run_step(test, "list", run_list_step, error))
        run_step(test, "join", run_join_step, error);
    if (test->machine || test->may_be_unlisted)
        run_step(test, "destroy", run_destroy_step, error);
    for (size_t i = 0; i < G_N_ELEMENTS(signals); i++)
        g_source_remove(signal_sources[i]);
}

bool nm_doctor_run_launch_test(const nm_config_t *config, const char *size, GError **error)
{
    launch_test_t test = {.config = config,
                          .offer = nm_settings_find_offer(config->settings, size)};
    NM_EACH (const nm_offer_t, offer, config->settings->offers)
        if (!test.offer && g_str_equal(offer->size, size))
            test.offer = offer;
    if (!test.offer)
        return nm_quantity_set_input_error(error, "there is no size '%s'; see 'nodemgr sizes'",
                                           size);
    if (!nm_doctor_check_launch_preconditions(config, test.offer, error))
        return false;

    g_autofree char *cluster = g_strconcat(config->cluster, "-trial", NULL);
    NM_EACH (const nm_provider_config_t, provider, config->providers) {
        if (g_str_equal(provider->name, test.offer->provider)) {
            test.driver = provider->driver;
            test.provider = provider->driver->open(provider->options, cluster, error);
        }
    }
    if (!test.provider)
        return false;
    printf("Launching one %s from %s, at %g %s an hour.\n", test.offer->id, test.offer->provider,
           nm_money_to_double(test.offer->price), config->currency);
    test.prefix = g_strconcat(config->settings->prefix, "trial", NULL);
    run_steps(&test, error);

    test.driver->close(test.provider);
    nm_machine_free(test.machine);
    g_free(test.prefix);
    g_free(test.token);
    g_free(test.node);
    g_free(test.step_message);
    return !*error;
}
