#include "plugin/worker/job_cost_writer.h"

#include "shared/model/slurm_update.h"
#include "shared/resources/admin_comment.h"

constexpr int BATCH_US = G_USEC_PER_SEC / 2;
constexpr int BATCH_INTERVAL_US = 2 * G_USEC_PER_SEC;
constexpr int RETRY_INTERVAL_US = 30 * G_USEC_PER_SEC;
/* slurmdbd records a job's end after a delay. If the record has no end time this long after
 * first_attempt_us, the cost is marked finished without being written. */
constexpr int64_t RECORD_TIMEOUT_US = 600 * G_USEC_PER_SEC;

typedef struct {
    nm_job_cost_t cost;
    int64_t first_attempt_us; /* when slurmdbd first lacked the job's end record, or 0 */
    int64_t next_attempt_us;
    bool is_finished;
} attempt_t;

void nm_job_cost_writer_acknowledge_costs(nm_job_cost_writer_t *writer, const nm_fleet_t *fleet,
                                          nm_report_t *report)
{
    g_autoptr(GHashTable) previous_attempts = writer->attempts;
    writer->attempts = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
    NM_EACH (const nm_job_cost_t, cost, fleet->job_costs) {
        if (g_hash_table_contains(writer->attempts, &cost->job_id))
            continue;
        const attempt_t *previous =
            previous_attempts ? g_hash_table_lookup(previous_attempts, &cost->job_id) : NULL;
        bool is_same = previous && previous->cost.start_s == cost->start_s &&
                       previous->cost.cost == cost->cost;
        attempt_t *attempt = g_new(attempt_t, 1);
        *attempt = is_same ? *previous : (attempt_t){.cost = *cost};
        g_hash_table_insert(writer->attempts, &attempt->cost.job_id, attempt);
        if (attempt->is_finished)
            g_ptr_array_add(report->written_job_costs, nm_job_cost_copy(cost));
    }
}

typedef struct {
    slurm_selected_step_t step;
    slurmdb_job_cond_t condition;
} job_query_t;

/* Initializes QUERY to select JOB_ID. The id of an array or a heterogeneous job selects all its
 * records; a non-NULL RECORD restricts QUERY to that array task or component. */
static void job_query_init(job_query_t *query, const slurm_conf_t *conf, uint32_t job_id,
                           const slurmdb_job_rec_t *record)
{
    *query = (job_query_t){
        .step = {.array_task_id = NO_VAL,
                 .het_job_offset = NO_VAL,
                 .step_id = {.job_id = job_id, .step_het_comp = NO_VAL, .step_id = NO_VAL}},
        .condition = {.cluster_list = slurm_list_create(NULL),
                      .step_list = slurm_list_create(NULL),
                      .db_flags = SLURMDB_JOB_FLAG_NOTSET,
                      .flags = JOBCOND_FLAG_NO_DEFAULT_USAGE | JOBCOND_FLAG_NO_STEP |
                               JOBCOND_FLAG_NO_TRUNC | JOBCOND_FLAG_NO_WHOLE_HETJOB},
    };
    if (record && record->array_job_id == job_id)
        query->step.array_task_id = record->array_task_id;
    else if (record && record->het_job_id == job_id)
        query->step.het_job_offset = record->het_job_offset;
    slurm_list_append(query->condition.cluster_list, conf->cluster_name);
    slurm_list_append(query->condition.step_list, &query->step);
}

static void job_query_clear(job_query_t *query)
{
    slurm_list_destroy(query->condition.cluster_list);
    slurm_list_destroy(query->condition.step_list);
}

static int modify_record(void *connection, const slurm_conf_t *conf,
                         const slurmdb_job_rec_t *record, const char *text)
{
    g_autofree char *admin_comment = nm_admin_comment_replace_text(record->admin_comment, text);
    slurmdb_job_rec_t changes = {.admin_comment = admin_comment, .derived_ec = NO_VAL};
    job_query_t query;
    job_query_init(&query, conf, record->jobid, record);
    errno = 0;
    nm_slurm_list_t *modified = slurmdb_job_modify(connection, &query.condition, &changes);
    int result = modified ? slurmdb_connection_commit(connection, true) : errno ?: SLURM_ERROR;
    g_clear_pointer(&modified, slurm_list_destroy);
    job_query_clear(&query);
    return result == SLURM_NO_CHANGE_IN_DATA ? SLURM_SUCCESS : result;
}

/* Writes TEXT to the AdminComment of ATTEMPT's job if slurmdbd has recorded the job's end, and
 * otherwise sets next_attempt_us for a retry. Recording the end would overwrite a comment that was
 * written earlier. */
static int write_cost(void *connection, const slurm_conf_t *conf, attempt_t *attempt,
                      const char *text)
{
    job_query_t query;
    job_query_init(&query, conf, attempt->cost.job_id, NULL);
    errno = 0;
    nm_slurm_list_t *list = slurmdb_jobs_get(connection, &query.condition);
    int result = list ? SLURM_SUCCESS : errno ?: SLURM_ERROR;
    job_query_clear(&query);
    if (!list)
        return result;

    g_autoptr(GPtrArray) records = nm_slurm_get_list_items(list);
    NM_EACH (const slurmdb_job_rec_t, record, records) {
        if (record->jobid == attempt->cost.job_id && record->end &&
            record->end >= attempt->cost.start_s) {
            result = modify_record(connection, conf, record, text);
            attempt->is_finished = result == SLURM_SUCCESS;
            break;
        }
    }
    slurm_list_destroy(list);
    int64_t now_us = g_get_monotonic_time();
    attempt->first_attempt_us = attempt->first_attempt_us ?: now_us;
    attempt->next_attempt_us = now_us + (now_us - attempt->first_attempt_us);
    attempt->is_finished |= now_us > attempt->first_attempt_us + RECORD_TIMEOUT_US;
    return result;
}

bool nm_job_cost_writer_write_costs(nm_job_cost_writer_t *writer, const slurm_conf_t *conf,
                                    const GPtrArray *updates, GError **error)
{
    int64_t started_us = g_get_monotonic_time();
    if (!writer->attempts || started_us < writer->next_batch_us)
        return true;
    void *connection = NULL;
    int result = SLURM_SUCCESS;
    NM_EACH (const nm_slurm_update_t, update, updates) {
        attempt_t *attempt = update->operation == NM_SLURM_WRITE_JOB_COST
                                 ? g_hash_table_lookup(writer->attempts, &update->number)
                                 : NULL;
        if (!attempt || attempt->is_finished || started_us < attempt->next_attempt_us)
            continue;
        if (!nm_slurm_has_accounting(conf)) {
            attempt->is_finished = true;
            continue;
        }
        if (!connection) {
            errno = 0;
            connection = slurmdb_connection_get(NULL);
            result = connection ? errno : errno ?: SLURM_ERROR;
        }
        result = result ?: write_cost(connection, conf, attempt, update->argument);
        int64_t now_us = g_get_monotonic_time();
        writer->next_batch_us = now_us + (result ? RETRY_INTERVAL_US : BATCH_INTERVAL_US);
        if (result || now_us > started_us + BATCH_US)
            break;
    }
    bool succeeded = nm_slurm_check_result(result, "write a job's cost to slurmdbd", error);
    if (connection)
        slurmdb_connection_close(&connection);
    return succeeded;
}

void nm_job_cost_writer_clear(nm_job_cost_writer_t *writer)
{
    g_clear_pointer(&writer->attempts, g_hash_table_unref);
}
