/* `nodemgr doctor`: checks the configuration, Slurm, the helper and the providers. */
#include "helper/base/output.h"
#include "helper/base/program.h"
#include "helper/commands/commands.h"
#include "helper/commands/config_options.h"
#include "helper/commands/doctor/fleet.h"
#include "helper/commands/doctor/launch_test.h"
#include "helper/commands/doctor/slurm.h"
#include "helper/site/findings.h"

#include <stdio.h>

static int64_t count_findings(const GPtrArray *findings, nm_severity_t severity)
{
    int64_t total = 0;
    NM_EACH (const nm_finding_t, finding, findings)
        total += finding->severity == severity;
    return total;
}

static void run_checks(const nm_config_options_t *source, GPtrArray *findings)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(nm_config_t) config = nm_config_options_load_config(source, &error);
    if (config)
        nm_findings_add_finding(
            findings, NM_SEVERITY_OK, "configuration", "valid, with %s",
            nm_format_count_with_noun(config->settings->offers->len, "offer").str);
    else
        nm_finding_set_remediation(nm_findings_add_finding(findings, NM_SEVERITY_FAILED,
                                                           "configuration", "%s", error->message),
                                   "correct that line, or write the files with 'nodemgr setup'");
    nm_doctor_check_slurm(config, findings);
    g_autoptr(nm_status_t) status =
        nm_doctor_check_helper(!count_findings(findings, NM_SEVERITY_FAILED), findings);
    if (config) {
        nm_doctor_check_providers(config, nm_config_options_has_values(source) ? NULL : status,
                                  findings);
        nm_doctor_check_fleet_limits(config, findings);
    }
}

/* Prints FINDINGS and returns the exit status. */
static int print_report(const GPtrArray *findings, bool as_json)
{
    g_autoptr(json_object) json = json_object_new_object();
    json_object *list = nm_json_add_array(json, "findings");
    int64_t failure_count = count_findings(findings, NM_SEVERITY_FAILED);
    NM_EACH (const nm_finding_t, finding, findings) {
        if (as_json)
            json_object_array_add(list, nm_schema_encode_json(&nm_finding_schema, finding));
        else
            nm_finding_print_message(finding);
    }
    nm_json_add_bool(json, "ok", !failure_count);
    if (as_json)
        nm_json_print_value(json);
    else
        printf("\n%s, %s.\n", nm_format_count_with_noun(failure_count, "failure").str,
               nm_format_count_with_noun(count_findings(findings, NM_SEVERITY_WARNING), "warning")
                   .str);
    return failure_count ? NM_ERROR_FAILED : 0;
}

int nm_command_run_doctor(int argc, char **argv, GError **error)
{
    g_auto(nm_config_options_t) source = {};
    g_autofree char *size = NULL;
    gboolean json = false;
    const GOptionEntry options[] = {
        {"launch", 0, 0, G_OPTION_ARG_STRING, &size,
         "Launch one instance of SIZE, wait until it joins Slurm, and destroy it", "SIZE"},
        NM_JSON_OPTION(&json),
        {},
    };
    const nm_syntax_t syntax = {
        .summary = "Checks the nodemgr installation, and prints a fix for each problem.",
        .options = nm_config_options_init_entries(&source),
        .extra_options = options};
    if (!nm_program_parse_options(&syntax, &argc, &argv, error))
        return NM_ERROR_INPUT;
    if (size && json) {
        g_set_error(error, NM_ERROR, NM_ERROR_INPUT, "--launch cannot be combined with --json");
        return NM_ERROR_INPUT;
    }
    if (size) {
        g_autoptr(nm_config_t) config = nm_config_options_load_config(&source, error);
        return config && nm_doctor_run_launch_test(config, size, error) ? 0 : NM_ERROR_FAILED;
    }
    g_autoptr(GPtrArray) findings = g_ptr_array_new_with_free_func(nm_finding_free);
    run_checks(&source, findings);
    return print_report(findings, json);
}
