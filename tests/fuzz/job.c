/* Fuzzes user-controlled job fields through the submit filter, which runs inside slurmctld, and
 * then through nm_step. The input is jobs separated by blank lines, each with one FIELD=VALUE line
 * per job_desc_msg_t field. */
#include "plugin/slurm/job_request.h"
#include "shared/base/containers.h"
#include "shared/resources/array_range.h"
#include "shared/resources/restricted_constraint.h"
#include "shared/step/step.h"
#include "shared/submit/submit_filter.h"
#include "tests/fuzz/target.h"

constexpr int MAX_JOBS = 4;
#define MAX_NODES 40
constexpr int NOW_S = 1700000000;

typedef struct {
    const char *name;
    size_t offset;
    size_t size; /* size of the field in bytes, or 0 for a string field */
} field_t;

// clang-format off
#define STRING(name) {#name, offsetof(job_desc_msg_t, name), 0}
#define INTEGER(name) {#name, offsetof(job_desc_msg_t, name), sizeof(((job_desc_msg_t *)0)->name)}
static const field_t fields[] = {
    STRING(features), STRING(prefer), STRING(licenses), STRING(array_inx), STRING(partition),
    STRING(tres_per_job), STRING(tres_per_node), STRING(tres_per_socket), STRING(tres_per_task),
    STRING(cpus_per_tres), STRING(mem_per_tres), STRING(req_nodes), STRING(exc_nodes), STRING(reservation),
    INTEGER(min_nodes), INTEGER(max_nodes), INTEGER(num_tasks), INTEGER(ntasks_per_node),
    INTEGER(cpus_per_task), INTEGER(pn_min_cpus), INTEGER(pn_min_memory), INTEGER(pn_min_tmp_disk),
    INTEGER(threads_per_core), INTEGER(shared), INTEGER(overcommit), INTEGER(bitflags),
    INTEGER(time_limit), INTEGER(priority), INTEGER(het_job_offset),
};
// clang-format on

static void set_field(job_desc_msg_t *job, nm_snapshot_t *snapshot, const char *line)
{
    for (const field_t *field = fields; field < fields + G_N_ELEMENTS(fields); field++) {
        size_t length = strlen(field->name);
        if (strncmp(line, field->name, length) != 0 || line[length] != '=')
            continue;
        const char *text = nm_snapshot_intern_string(snapshot, line + length + 1);
        guint64 number = GUINT64_TO_LE(g_ascii_strtoull(line + length + 1, NULL, 0));
        memcpy((char *)job + field->offset, field->size ? (void *)&number : (void *)&text,
               field->size ? field->size : sizeof text);
    }
}

static nm_snapshot_t *cluster_new(const nm_settings_t *settings)
{
    nm_snapshot_t *snapshot = nm_snapshot_new();
    NM_EACH (const nm_partition_policy_t, policy, settings->partitions) {
        nm_partition_t *partition = nm_snapshot_add_partition(snapshot);
        partition->name = nm_snapshot_intern_string(snapshot, policy->name);
        partition->is_default = snapshot->partitions->len == 1;
    }
    *nm_snapshot_add_node(snapshot) = (nm_node_t){
        .name = nm_snapshot_intern_string(snapshot, "own1"),
        .features = nm_snapshot_intern_string(snapshot, "a,own"),
        .partitions = nm_snapshot_intern_string(snapshot, "cloud"),
        .gres = nm_snapshot_intern_string(snapshot, "gpu:t4:1"),
        .cpus = 4,
        .threads_per_core = 2,
        .memory_mib = 8000,
    };
    return snapshot;
}

static GPtrArray *build_job_partitions(nm_snapshot_t *snapshot, const char *partitions)
{
    static const nm_slurm_limit_t limits[] = {
        {"GrpTRES", "cpu", NM_LIMIT_TOTAL, 500, 20},
        {"GrpTRES", "mem", NM_LIMIT_TOTAL, 1 << 21, 20},
        {"MaxTRES", "gres/gpu", NM_LIMIT_PER_JOB, 6, 0},
        {"licence", "license/matlab", NM_LIMIT_TOTAL, 5, 1},
    };
    GPtrArray *job_partitions = nm_snapshot_alloc_list(snapshot);
    NM_EACH (const nm_partition_t, partition, snapshot->partitions) {
        if (partitions ? !strstr(partitions, partition->name) : !partition->is_default)
            continue;
        nm_job_partition_t *job_partition =
            nm_snapshot_alloc_array(snapshot, sizeof *job_partition);
        *job_partition = (nm_job_partition_t){.partition = partition,
                                              .limits = nm_snapshot_alloc_list(snapshot)};
        for (size_t i = 0; !partition->is_default && i < G_N_ELEMENTS(limits); i++)
            g_ptr_array_add(job_partition->limits, (void *)&limits[i]);
        g_ptr_array_add(job_partitions, job_partition);
    }
    return job_partitions;
}

static void check_restriction_round_trip(const nm_job_request_t *request)
{
    g_auto(nm_split_constraint_t) own = nm_constraint_split_restriction(request->constraint);
    const nm_job_restriction_t restriction = {.site_only = true};
    g_autofree char *text =
        nm_constraint_add_restriction(own.constraint, &restriction, request->min_nodes);
    g_auto(nm_split_constraint_t) split = nm_constraint_split_restriction(text);
    /* A constraint that has both a count (*) and NM_SITE_FEATURE may not round-trip. */
    bool is_ambiguous =
        own.constraint && strchr(own.constraint, '*') && strstr(own.constraint, NM_SITE_FEATURE);
    g_assert_true(!text || is_ambiguous ||
                  nm_job_restriction_is_equal(&split.restriction, &restriction));
}

/* Queues the job in TEXT even if FILTER rejects it, because a queued job can become infeasible when
 * the sizes change after its submission. */
static bool submit_job(nm_snapshot_t *snapshot, const nm_submit_filter_t *filter, const char *text)
{
    job_desc_msg_t submission;
    slurm_init_job_desc_msg(&submission);
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (char **line = lines; *line; line++)
        set_field(&submission, snapshot, *line);

    nm_job_t *job = nm_snapshot_add_job(snapshot);
    *job = (nm_job_t){
        .id = snapshot->jobs->len,
        .array_id = submission.array_inx ? snapshot->jobs->len : 0,
        .array_tasks = submission.array_inx,
        .het_id = NM_IS_SET(submission.het_job_offset) && !submission.array_inx,
        .het_offset = NM_OR_ZERO(submission.het_job_offset),
        .priority = MAX(NM_OR_ZERO(submission.priority), 1),
        .submit_s = NOW_S,
        .eligible_s = NOW_S,
        .time_limit_s = NM_OR_ZERO(submission.time_limit) * 60,
        .request = nm_slurm_read_submitted_request(&submission),
        .partitions = build_job_partitions(snapshot, submission.partition),
    };
    g_autofree char *rejection_reason =
        nm_submit_filter_get_rejection_reason(filter, &job->request, submission.partition);
    check_restriction_round_trip(&job->request);
    job->request.required_nodes = submission.req_nodes;
    job->request.excluded_nodes = submission.exc_nodes;
    job->request.reservation = submission.reservation;
    g_free(nm_job_format_id(job, nm_job_count_array_tasks(job) / 2,
                            nm_job_count_array_tasks(job) / 3 + 1));
    return !rejection_reason ||
           (submission.partition && !g_str_equal(submission.partition, "cloud"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static nm_config_t *config;
    if (!config)
        config = fuzz_load_config(NULL, NULL, NULL,
                                  (char *[]){"limits.max_nodes=" G_STRINGIFY(MAX_NODES), NULL});
    g_autoptr(nm_snapshot_t) snapshot = cluster_new(config->settings);
    g_autoptr(nm_cluster_summary_t) summary =
        nm_snapshot_build_cluster_summary(snapshot, config->settings);
    g_autoptr(nm_submit_filter_t) filter = nm_submit_filter_new(summary, config->settings);
    g_autofree char *text = g_strndup((const char *)data, size);
    g_auto(GStrv) jobs = g_strsplit(text, "\n\n", MAX_JOBS);
    bool any_accepted = false;
    for (char **job = jobs; *job; job++)
        any_accepted |= submit_job(snapshot, filter, *job);

    g_autoptr(nm_fleet_t) fleet = nm_fleet_new();
    fleet->initial_sync_done = true;
    g_autoptr(nm_actions_t) actions = nm_step(snapshot, fleet, config->settings, NOW_S);
    g_assert_cmpuint(actions->fleet_update->launches->len, <=, any_accepted ? MAX_NODES : 0);
    return 0;
}
