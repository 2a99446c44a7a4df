#include "tests/faults/fault_simulation.h"

#include "helper/ledger/database.h"

constexpr int FAULT_PHASE_S = 1500;
constexpr int LISTING_LAG_S = 60;

static const char *const budget_keys[] = {
    [BUDGET_FLEET] = "budget",
    [BUDGET_PARENT_ACCOUNT] = "account_budgets.lab",
    [BUDGET_CHILD_ACCOUNT] = "account_budgets.group",
    [BUDGET_DEFAULT_ACCOUNT] = "account_budgets.default",
    [BUDGET_NAMED_USER] = "user_budgets.alice",
    [BUDGET_DEFAULT_USER] = "user_budgets.default",
};

void fault_run_log_event(fault_run_t *run, const char *event_type, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *line = g_strdup_printf("%5d %s %s", get_elapsed_s(run), event_type, message);
    if (g_getenv("NODEMGR_FAULT_TRACE") && !run->violation)
        g_print("%s\n", line);
    g_checksum_update(run->event_digest, (guchar *)line, -1);
    size_t count = GPOINTER_TO_SIZE(g_hash_table_lookup(run->event_counts, event_type));
    g_hash_table_insert(run->event_counts, (char *)g_intern_string(event_type),
                        GSIZE_TO_POINTER(count + 1));
}

nm_vm_t *fault_run_find_vm(const fault_run_t *run, const char *node)
{
    const char *dash = node ? strchr(node, '-') : NULL;
    nm_vm_t *vm = dash ? nm_fake_cloud_find_vm(run->simulation->cloud, dash + 1) : NULL;
    g_autofree char *name = vm ? nm_simulation_format_node_name(vm) : NULL;
    return g_strcmp0(name, node) == 0 ? vm : NULL;
}

bool is_managed_vm(const fault_run_t *run, const nm_vm_t *vm)
{
    return g_str_equal(vm->cluster, run->config->cluster);
}

static char *format_sizes_yaml(const config_parameters_t *parameters)
{
    const char *down = parameters->stop_when_idle ? "false" : "true";
    return g_strdup_printf(
        "defaults: {idle: %ds, zones: [a, b]}\n"
        "sizes:\n"
        "- {name: S, cpus: 2, memory: 8GB, min: %d, image: v%d,\n"
        "   any_of: [{spot: true, price: 0.07}, {price: 0.%d}]}\n"
        "- {name: M, cpus: 8, memory: 32GB, price: 0.36, max: %d, idle: {after: %ds, down: %s}}\n"
        "- {name: L, cpus: 32, memory: 128GB, price: 1.40}\n"
        "- {name: G, cpus: 8, memory: 32GB, gpus: 1, price: 1.00, idle: {after: 9s, down: %s}}\n%s",
        parameters->idle_timeout_s, parameters->small_min, parameters->image_version,
        parameters->small_price_cents, parameters->medium_max, parameters->idle_timeout_s, down,
        down,
        parameters->has_extra_size ? "- {name: X, cpus: 4, memory: 16GB, price: 0.17}\n" : "");
}

void fault_run_load_config(fault_run_t *run)
{
    const config_parameters_t *parameters = &run->parameters;
    g_autoptr(GHashTable) files =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_bytes_unref);
    char *sizes = format_sizes_yaml(parameters);
    g_hash_table_insert(files, "sizes.yaml", g_bytes_new_take(sizes, strlen(sizes)));
    g_autoptr(GString) settings = g_string_new("timeouts.boot=240s limits.max_job_nodes=24");
    g_string_append_printf(settings, " limits.max_nodes=%d", parameters->max_nodes);
    if (parameters->has_new_prefix)
        g_string_append(settings, " prefix=new");
    if (parameters->max_price)
        g_string_append_printf(settings, " limits.max_price_per_hour=%d", parameters->max_price);
    for (int setting = 0; setting < BUDGET_SETTING_COUNT; setting++) {
        int cents = parameters->budget_cents[setting];
        if (cents)
            g_string_append_printf(settings, " limits.%s=%d.%02d/day", budget_keys[setting],
                                   cents / 100, cents % 100);
    }
    if (parameters->has_burst_accounts)
        g_string_append(settings, " partitions.cloud.burst_accounts=[lab,group]");
    g_auto(GStrv) overrides = g_strsplit(settings->str, " ", -1);

    g_autoptr(GError) error = NULL;
    g_autoptr(nm_config_t) previous_config = run->config;
    nm_config_source_t source = {
        .sizes_path = "sizes.yaml", .overrides = overrides, .files = files};
    run->config = nm_config_load_source(&source, &error);
    g_assert_no_error(error);
    if (run->simulation)
        nm_simulation_reload_config(run->simulation, run->config);
    run->highest_limits.max_nodes = MAX(run->highest_limits.max_nodes, parameters->max_nodes);
    run->highest_limits.max_price = MAX(run->highest_limits.max_price, parameters->max_price);
    run->highest_limits.medium_max = MAX(run->highest_limits.medium_max, parameters->medium_max);
}

void fault_run_start_helper(fault_run_t *run)
{
    nm_simulation_stop_helper(run->simulation);
    nm_database_discard_queued_rows(run->ledger); /* A crash loses all uncommitted writes. */
    if (run->is_ledger_lost)
        oracle_exempt_prior_spending(run);
    run->helper_crashed = run->received_update = run->is_ledger_lost = false;
    run->effects_until_crash = -1;
    run->last_listing_s = 0;
    g_assert_true(nm_simulation_start_helper(run->simulation, run->ledger, NULL));
}

static bool is_job_blocked(const nm_simulated_job_t *job, void *)
{
    return job->spec.memory_mib == BLOCKED_JOB_MEMORY_MIB;
}

/* Draws the policy: random budgets and burst_accounts. A run without a policy costs about 200
 * cents, so most of the drawn budgets limit spending. */
static void draw_policy(fault_run_t *run)
{
    config_parameters_t *parameters = &run->parameters;
    int *cents = parameters->budget_cents;
    if (!cents[BUDGET_FLEET] && draw_policy_boolean(run, 0.5))
        return;
    parameters->has_burst_accounts = draw_policy_boolean(run, 0.3);
    if (!cents[BUDGET_FLEET] && draw_policy_boolean(run, 0.6))
        cents[BUDGET_FLEET] = draw_policy_integer(run, 10, 150);
    for (int setting = BUDGET_FLEET + 1; setting < BUDGET_SETTING_COUNT; setting++)
        cents[setting] = draw_policy_boolean(run, 0.3) ? draw_policy_integer(run, 5, 60) : 0;
    /* The oracle expects the default account budget to cover only "guest". */
    if (cents[BUDGET_DEFAULT_ACCOUNT] && !cents[BUDGET_PARENT_ACCOUNT])
        cents[BUDGET_PARENT_ACCOUNT] = draw_policy_integer(run, 30, 300);
    if (draw_policy_boolean(run, 0.6))
        run->start_s += 86400 - draw_policy_integer(run, 100, FAULT_PHASE_S + 600);
}

static void create_random_simulation(fault_run_t *run)
{
    config_parameters_t *parameters = &run->parameters;
    parameters->max_nodes = draw_integer(run, 6, MAX_FLEET_NODES);
    parameters->max_price = draw_boolean(run, 0.5) ? draw_integer(run, 3, 6) : 0;
    parameters->budget_cents[BUDGET_FLEET] =
        draw_boolean(run, 0.1) ? 100 * draw_integer(run, 9, 15) : 0;
    parameters->small_min = draw_boolean(run, 0.4) ? draw_integer(run, 1, 2) : 0;
    parameters->medium_max = draw_integer(run, MAX_JOB_NODES, 8);
    parameters->small_price_cents = 10;
    parameters->idle_timeout_s = draw_integer(run, 1, 120);
    parameters->stop_when_idle = draw_boolean(run, 0.4);
    draw_policy(run);
    fault_run_load_config(run);

    run->simulation = nm_simulation_new(run->config, run->seed);
    nm_simulation_run_events_until(run->simulation, run->start_s);
    nm_slurm_model_add_account(run->simulation->slurm, "group", "lab");
    nm_fake_cloud_t *cloud = run->simulation->cloud;
    cloud->boot_s = draw_integer(run, 5, 60);
    cloud->boot_jitter_s = draw_integer(run, 0, 60);
    cloud->destroy_s = draw_integer(run, 0, 40);
    cloud->atomic_creates = draw_boolean(run, 0.5);
    cloud->driver.max_batch_size = draw_boolean(run, 0.3) ? 1 : 100;
    cloud->driver.list_lag_s = LISTING_LAG_S;
    run->simulation->slurm->slurmd_timeout_s = draw_integer(run, 20, 300);
    run->simulation->slurm->is_job_blocked = is_job_blocked;
}

/* Adds two unmanaged nodes: one has only nodemgr's feature, the other only its name prefix. Both
 * are drained, like a managed node that has just joined. Some runs also get a usable site node. */
static void add_unmanaged_nodes(fault_run_t *run)
{
    g_autoptr(nm_offer_t) offer = nm_offer_copy(run->config->settings->offers->pdata[0]);
    nm_slurm_model_register_node(run->simulation->slurm, "unmanaged-i1", offer);
    g_strfreev(offer->features);
    offer->features = g_strsplit("unmanaged", ",", -1);
    nm_slurm_model_register_node(run->simulation->slurm, "nm-unmanaged", offer);
    /* A job backoff expires if its probe job fits a site node, so keep usable_mib below
     * BLOCKED_JOB_MEMORY_MIB. */
    offer->usable_mib = BLOCKED_JOB_MEMORY_MIB - 1;
    if (has_budget(&run->parameters) && draw_policy_boolean(run, 0.25))
        nm_slurm_model_add_site_node(run->simulation->slurm, "unmanaged-site", offer);
}

char *fault_run_simulate_seed(guint32 seed, GHashTable *event_counts, char **event_digest)
{
    g_random_set_seed(seed);
    fault_run_t run = {.seed = seed,
                       .random = g_rand_new_with_seed(seed),
                       .policy_random = g_rand_new_with_seed(~seed),
                       .start_s = NM_SIMULATION_START_S,
                       .ledger = nm_ledger_open_database(":memory:", NULL),
                       .event_digest = g_checksum_new(G_CHECKSUM_MD5),
                       .destroyed_while_stopped =
                           g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                       .idle_since = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                       .event_counts = event_counts};
    create_random_simulation(&run);
    add_unmanaged_nodes(&run);
    interceptors_install(&run);
    fault_run_start_helper(&run);

    /* Enable a random subset of faults: with all faults enabled, few instances would run a job. */
    guint64 enabled_faults = 0;
    double probability = g_rand_double_range(run.random, 0.15, 0.8);
    for (size_t fault_index = 0; get_fault_name(fault_index); fault_index++)
        enabled_faults |= (guint64)draw_boolean(&run, probability) << fault_index;
    while (!run.violation && run.simulation->now_s < run.start_s + FAULT_PHASE_S) {
        if (draw_boolean(&run, 0.2))
            submit_random_jobs(&run);
        inject_faults(&run, enabled_faults);
        nm_simulation_run_events_until(run.simulation,
                                       run.simulation->now_s + draw_integer(&run, 1, 30));
        interceptors_resume_stalled_pass();
    }
    clear_faults(&run);
    invariants_check_recovery(&run);

    *event_digest = g_strdup(g_checksum_get_string(run.event_digest));
    nm_simulation_free(run.simulation);
    nm_ledger_free(run.ledger);
    nm_config_free(run.config);
    g_ptr_array_unref(run.recent_updates);
    g_hash_table_unref(run.destroyed_while_stopped);
    g_hash_table_unref(run.idle_since);
    g_checksum_free(run.event_digest);
    g_rand_free(run.random);
    g_rand_free(run.policy_random);
    return run.violation;
}
