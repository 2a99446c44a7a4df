#include "plugin/worker/slurm_update.h"

#include "plugin/slurm/free.h"
#include "plugin/worker/parent_channel.h"

/* The maximum time that one pass spends on NM_SLURM_RELAX_JOB updates, each of which takes one RPC.
 * The remaining updates are deferred to the next pass. */
constexpr int RELAX_BATCH_US = 2 * G_USEC_PER_SEC;

static int create_placeholder(const nm_slurm_update_t *update, update_node_msg_t *node)
{
    g_autofree char *line = g_strdup_printf("NodeName=%s %s", update->node_names, update->argument);
    node->node_names = NULL;
    node->extra = line;
    return slurm_create_node(node);
}

static int set_node_state(const nm_slurm_update_t *update, update_node_msg_t *node, uint32_t state)
{
    node->node_state = state;
    node->reason = update->argument;
    return slurm_update_node(node);
}

/* Removes the PLANNED nodes from DELETABLE, or all nodes while a backfill cycle is active. Backfill
 * plans no new job on a drained node, and sets the PLANNED flag at the end of a cycle, so between
 * cycles a drained node without that flag can be deleted safely. */
static int exclude_planned_nodes(GHashTable *deletable)
{
    g_autoptr(stats_info_response_msg_t) statistics = NULL;
    int result = slurm_get_statistics(&statistics, &(stats_info_request_msg_t){STAT_COMMAND_GET});
    if (result != SLURM_SUCCESS || statistics->bf_active) {
        g_hash_table_remove_all(deletable);
        return result;
    }
    g_autoptr(node_info_msg_t) nodes = NULL;
    result = slurm_load_node(0, &nodes, SHOW_ALL | SHOW_LOCAL);
    for (uint32_t i = 0; result == SLURM_SUCCESS && i < nodes->record_count; i++)
        if (nodes->node_array[i].name && nodes->node_array[i].node_state & NODE_STATE_PLANNED)
            g_hash_table_remove(deletable, nodes->node_array[i].name);
    return result;
}

/* Removes from DELETABLE the nodes that have job steps. A job's steps remain on a DOWN node until
 * the job's other nodes finish. slurmctld allows that node to be deleted in the meantime, and then
 * crashes when it ends the steps. */
static int exclude_nodes_with_steps(GHashTable *deletable)
{
    g_autoptr(job_step_info_response_msg_t) steps = NULL;
    int result = nm_slurm_load_steps(&steps);
    for (uint32_t i = 0; result == SLURM_SUCCESS && i < steps->job_step_count; i++) {
        g_autoptr(GPtrArray) names = nm_slurm_expand_hostlist(steps->job_steps[i].nodes);
        NM_EACH (const char, name, names)
            g_hash_table_remove(deletable, name);
    }
    return result;
}

/* Deletes UPDATE's nodes, except those that exclude_nodes_with_steps or exclude_planned_nodes
 * excludes. A later pass requests their deletion again. */
static int delete_unused_nodes(const nm_slurm_update_t *update, update_node_msg_t *node)
{
    g_auto(GStrv) names = g_strsplit(update->node_names, ",", -1);
    g_autoptr(GHashTable) deletable = g_hash_table_new(g_str_hash, g_str_equal);
    for (char **name = names; *name; name++)
        g_hash_table_add(deletable, *name);
    int result = exclude_nodes_with_steps(deletable);
    if (result == SLURM_SUCCESS && NM_DELETING_PLANNED_NODE_CRASHES)
        result = exclude_planned_nodes(deletable);
    if (result != SLURM_SUCCESS || !g_hash_table_size(deletable))
        return result;
    g_autofree char **deletable_names = (char **)g_hash_table_get_keys_as_array(deletable, NULL);
    g_autofree char *list = g_strjoinv(",", deletable_names);
    node->node_names = list;
    return slurm_delete_node(node);
}

static const nm_job_t *find_job(nm_update_batch_t *batch, const nm_slurm_update_t *update)
{
    if (!batch->jobs_by_id) {
        batch->jobs_by_id = g_hash_table_new(g_int64_hash, g_int64_equal);
        NM_EACH (nm_job_t, job, batch->snapshot->jobs)
            g_hash_table_insert(batch->jobs_by_id, &job->id, job);
    }
    return g_hash_table_lookup(batch->jobs_by_id, &update->number);
}

static int send_update_rpc(nm_update_batch_t *batch, const nm_slurm_update_t *update)
{
    update_node_msg_t node;
    slurm_init_update_node_msg(&node);
    node.node_names = update->node_names;

    job_desc_msg_t job;
    slurm_init_job_desc_msg(&job);
    NM_JOB_ID(&job) = update->number;

    switch (update->operation) {
    case NM_SLURM_CREATE_PLACEHOLDER:
        return create_placeholder(update, &node);
    case NM_SLURM_HIDE_PLACEHOLDER:
        return set_node_state(update, &node, NODE_STATE_FUTURE);
    case NM_SLURM_DRAIN:
        return set_node_state(update, &node, NODE_STATE_DRAIN);
    case NM_SLURM_DOWN:
        return set_node_state(update, &node, NODE_STATE_DOWN);
    case NM_SLURM_RESUME:
        return set_node_state(update, &node, NODE_RESUME);
    case NM_SLURM_DELETE:
        return delete_unused_nodes(update, &node);
    case NM_SLURM_SET_WEIGHT:
        node.weight = update->number;
        return slurm_update_node(&node);
    case NM_SLURM_END_REQUEUE_DELAY:
        job.begin_time = time(NULL);
        return slurm_update_job(&job);
    case NM_SLURM_RELEASE_JOB:
        job.priority = INFINITE;
        return slurm_update_job(&job);
    case NM_SLURM_RESTRICT_JOB:
    case NM_SLURM_RELAX_JOB:
        return nm_slurm_restrict_job(find_job(batch, update), update, batch->snapshot_us);
    case NM_SLURM_COMMENT_JOB:
        return nm_slurm_set_job_comment(find_job(batch, update), update->argument);
    case NM_SLURM_WRITE_JOB_COST:
        break;
    }
    return ESLURM_NOT_SUPPORTED;
}

/* Whether to skip UPDATE, because it is deferred to a later pass, its job is not in the snapshot,
 * or nm_job_cost_writer_t applies it. */
static bool should_skip_update(nm_update_batch_t *batch, const nm_slurm_update_t *update)
{
    switch (update->operation) {
    case NM_SLURM_RESTRICT_JOB:
        return !find_job(batch, update);
    case NM_SLURM_RELAX_JOB:
        batch->relax_deadline_us =
            batch->relax_deadline_us ?: g_get_monotonic_time() + RELAX_BATCH_US;
        return batch->restriction_failed || !find_job(batch, update) ||
               g_get_monotonic_time() > batch->relax_deadline_us;
    case NM_SLURM_RESUME:
        return batch->restriction_failed;
    case NM_SLURM_COMMENT_JOB:
        if (!batch->comment_deadline_us)
            batch->comment_deadline_us =
                nm_comment_limiter_start_batch(batch->comment_limiter,
                                               batch->snapshot->backfill_interval_s)
                    ?: -1;
        return !find_job(batch, update) || g_get_monotonic_time() > batch->comment_deadline_us;
    default:
        return update->operation == NM_SLURM_WRITE_JOB_COST;
    }
}

static bool apply_update(nm_update_batch_t *batch, const nm_slurm_update_t *update, GError **error)
{
    static const char *const descriptions[] = {
        [NM_SLURM_CREATE_PLACEHOLDER] = "create the placeholder nodes",
        [NM_SLURM_HIDE_PLACEHOLDER] = "hide the placeholder nodes",
        [NM_SLURM_DRAIN] = "drain",
        [NM_SLURM_DOWN] = "mark down",
        [NM_SLURM_DELETE] = "delete",
        [NM_SLURM_SET_WEIGHT] = "set the weight of",
        [NM_SLURM_RESUME] = "resume",
        [NM_SLURM_END_REQUEUE_DELAY] = "end the requeue delay of job",
        [NM_SLURM_RELEASE_JOB] = "release from BadConstraints job",
        [NM_SLURM_RESTRICT_JOB] = "restrict job",
        [NM_SLURM_RELAX_JOB] = "relax the restriction of job",
        [NM_SLURM_COMMENT_JOB] = "set the AdminComment of job",
    };
    g_autofree char *description =
        update->node_names
            ? g_strdup_printf("%s %.200s", descriptions[update->operation], update->node_names)
            : g_strdup_printf("%s %" G_GINT64_FORMAT, descriptions[update->operation],
                              update->number);
    nm_parent_send_log("debug", description);
    int result = send_update_rpc(batch, update);
    batch->acted |= update->operation != NM_SLURM_COMMENT_JOB;
    batch->restriction_failed |=
        update->operation == NM_SLURM_RESTRICT_JOB && result != SLURM_SUCCESS;
    return (!update->node_names && nm_slurm_is_job_outdated(result)) ||
           nm_slurm_check_result(result, description, error);
}

static bool can_merge_updates(const nm_slurm_update_t *update, const nm_slurm_update_t *other)
{
    return (update->operation == NM_SLURM_DRAIN || update->operation == NM_SLURM_DELETE) &&
           other->operation == update->operation &&
           g_strcmp0(other->argument, update->argument) == 0;
}

bool nm_slurm_apply_next_update(nm_update_batch_t *batch, const GPtrArray *updates,
                                guint *next_index, GError **error)
{
    nm_slurm_update_t *const *list = (nm_slurm_update_t *const *)updates->pdata;
    nm_slurm_update_t update = *list[(*next_index)++];
    if (should_skip_update(batch, &update))
        return true;
    g_autoptr(GString) merged_names = g_string_new(update.node_names);
    while (*next_index < updates->len && can_merge_updates(&update, list[*next_index]))
        update.node_names =
            g_string_append(g_string_append_c(merged_names, ','), list[(*next_index)++]->node_names)
                ->str;
    return apply_update(batch, &update, error);
}

void nm_update_batch_clear(nm_update_batch_t *batch)
{
    g_clear_pointer(&batch->jobs_by_id, g_hash_table_unref);
}
