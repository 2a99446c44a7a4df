#include "shared/submit/edit_guard.h"

#include "shared/resources/restricted_constraint.h"

/* The times of one user's latest submissions or of one job's latest edits. A time is 0 if there was
 * no such change since the last snapshot. */
typedef struct {
    int64_t id;              /* the uid in `submissions`; the job's parent id in `edits` */
    int64_t policy_time;     /* time of the last change in a partition with a policy */
    int64_t constraint_time; /* time of the last change to a constraint that the job index lacks */
    int64_t prefer_time;
} change_t;

struct nm_edit_guard {
    nm_job_index_t *index;
    GHashTable *submissions; /* uid -> change_t, for submissions that `index` may lack */
    GHashTable *edits;
};

nm_edit_guard_t *nm_edit_guard_new(void)
{
    nm_edit_guard_t *guard = g_new0(nm_edit_guard_t, 1);
    guard->submissions = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
    guard->edits = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
    return guard;
}

void nm_edit_guard_free(nm_edit_guard_t *guard)
{
    nm_job_index_free(guard->index);
    g_hash_table_unref(guard->submissions);
    g_hash_table_unref(guard->edits);
    g_free(guard);
}

nm_job_index_t *nm_edit_guard_swap_index(nm_edit_guard_t *guard, nm_job_index_t *index)
{
    nm_job_index_t *previous_index = guard->index;
    guard->index = index;
    return previous_index;
}

static gboolean expire_change(void *, void *value, void *snapshot_time)
{
    change_t *change = value;
    int64_t *times[] = {&change->policy_time, &change->constraint_time, &change->prefer_time};
    for (size_t i = 0; i < G_N_ELEMENTS(times); i++)
        if (*times[i] < *(int64_t *)snapshot_time)
            *times[i] = 0;
    return !change->policy_time && !change->constraint_time && !change->prefer_time;
}

void nm_edit_guard_set_snapshot_time(nm_edit_guard_t *guard, int64_t snapshot_time)
{
    g_hash_table_foreach_remove(guard->submissions, expire_change, &snapshot_time);
    g_hash_table_foreach_remove(guard->edits, expire_change, &snapshot_time);
}

static change_t get_change(GHashTable *changes, int64_t id)
{
    const change_t *change = g_hash_table_lookup(changes, &id);
    return change ? *change : (change_t){};
}

static void record_change(GHashTable *changes, const change_t *update)
{
    change_t *change = g_hash_table_lookup(changes, &update->id);
    if (!change) {
        change = g_memdup2(update, sizeof *update);
        g_hash_table_insert(changes, &change->id, change);
    }
    change->policy_time = MAX(change->policy_time, update->policy_time);
    change->constraint_time = MAX(change->constraint_time, update->constraint_time);
    change->prefer_time = MAX(change->prefer_time, update->prefer_time);
}

void nm_edit_guard_record_submission(nm_edit_guard_t *guard, int64_t uid, bool has_policy,
                                     bool has_constraint, int64_t now)
{
    if (has_policy || has_constraint)
        record_change(guard->submissions,
                      &(change_t){uid, has_policy ? now : 0, has_constraint ? now : 0, 0});
}

bool nm_edit_guard_is_edited_since(const nm_edit_guard_t *guard, int64_t parent_id,
                                   int64_t snapshot_time)
{
    return get_change(guard->edits, parent_id).policy_time >= snapshot_time;
}

/* The known attributes of the edited job. */
typedef struct {
    int64_t parent_id;
    nm_job_class_t attributes;
    bool has_policy;
    bool is_constraint_known;
    bool is_prefer_known;
} edited_job_t;

static edited_job_t infer_job_attributes(const nm_edit_guard_t *guard,
                                         const nm_submit_admission_t *admission,
                                         const nm_job_edit_t *edit)
{
    edited_job_t job = {.attributes = {.is_pending = true, .time_limit_s = 1}};
    const nm_job_class_t *job_class =
        nm_job_index_find_class(guard->index, edit->job_name, &job.parent_id);
    bool is_known;
    if (job_class) {
        job.attributes = *job_class;
        job.has_policy = nm_submit_admission_has_policy(admission, job_class->partitions);
        is_known = !job_class->is_ambiguous;
    } else {
        /* The editor can set owner_uid to any value, so also check the submissions of
         * editor_uid. */
        change_t owner = get_change(guard->submissions, edit->owner_uid);
        change_t editor = get_change(guard->submissions, edit->editor_uid);
        job.has_policy = !guard->index || !job.parent_id || owner.policy_time || editor.policy_time;
        is_known =
            guard->index && job.parent_id && !owner.constraint_time && !editor.constraint_time;
    }
    change_t earlier_edit = get_change(guard->edits, job.parent_id);
    job.has_policy |= earlier_edit.policy_time != 0;
    job.is_constraint_known = is_known && !earlier_edit.constraint_time;
    job.is_prefer_known = is_known && !earlier_edit.prefer_time;
    if (edit->partitions)
        job.has_policy = nm_submit_admission_has_policy(admission, edit->partitions);
    return job;
}

static bool may_change_admission(const nm_job_edit_t *edit, const nm_job_class_t *attributes)
{
    /* Slurm rejects edits of these fields for a running job, but the job may have been requeued
     * since the snapshot. */
    if (edit->constraint || edit->prefer || edit->partitions || edit->changes_account)
        return true;
    bool extends_time_limit =
        attributes->time_limit_s && edit->time_limit_s > attributes->time_limit_s;
    return attributes->is_pending && (edit->changes_resources || extends_time_limit);
}

/* Sets *TEXT to EDITED, or to STORED if EDITED is NULL, with a site_only restriction. An empty
 * expression stays empty if IS_PREFER is true. Returns whether the expression differs from STORED
 * when the restrictions of both are removed. */
static bool restrict_expression(const char *stored, const char *edited, bool is_prefer,
                                int64_t min_nodes, char **text)
{
    g_auto(nm_split_constraint_t) before = nm_constraint_split_restriction(stored);
    g_auto(nm_split_constraint_t) after = nm_constraint_split_restriction(edited ?: stored);
    *text = nm_constraint_add_restriction(
        after.constraint, &(nm_job_restriction_t){.site_only = !is_prefer || after.constraint},
        min_nodes);
    return g_strcmp0(before.constraint, after.constraint) != 0;
}

nm_edit_decision_t nm_edit_guard_evaluate_edit(nm_edit_guard_t *guard,
                                               const nm_submit_admission_t *admission,
                                               const nm_job_edit_t *edit, int64_t now)
{
    if (!nm_submit_admission_has_policy(admission, NULL))
        return (nm_edit_decision_t){};
    edited_job_t job = infer_job_attributes(guard, admission, edit);
    if (!may_change_admission(edit, &job.attributes))
        return (nm_edit_decision_t){};
    if (!job.has_policy) {
        record_change(guard->edits, &(change_t){job.parent_id, 0, edit->constraint ? now : 0,
                                                edit->prefer ? now : 0});
        return (nm_edit_decision_t){};
    }
    if (!(edit->constraint || job.is_constraint_known) || !(edit->prefer || job.is_prefer_known))
        return (nm_edit_decision_t){
            .rejection_reason =
                job.attributes.is_ambiguous
                    ? "these jobs have different constraints; update each task or component"
                    : "this job's constraint is not known yet; try again in a few seconds",
            .is_retryable = !job.attributes.is_ambiguous};

    int64_t min_nodes = edit->min_nodes ?: job.attributes.min_nodes;
    g_autofree char *constraint = NULL, *prefer = NULL;
    bool changes_constraint = restrict_expression(job.attributes.constraint, edit->constraint,
                                                  false, min_nodes, &constraint);
    bool changes_prefer =
        restrict_expression(job.attributes.prefer, edit->prefer, true, min_nodes, &prefer);
    if (!constraint || !prefer)
        return (nm_edit_decision_t){.rejection_reason = NM_UNRESTRICTABLE_MESSAGE};
    record_change(guard->edits,
                  &(change_t){job.parent_id, now,
                              changes_constraint || !job.is_constraint_known ? now : 0,
                              changes_prefer || !job.is_prefer_known ? now : 0});
    return (nm_edit_decision_t){.constraint = g_steal_pointer(&constraint),
                                .prefer =
                                    *prefer || edit->prefer ? g_steal_pointer(&prefer) : NULL};
}
