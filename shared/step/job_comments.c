#include "shared/step/job_comments.h"

#include "shared/base/cache.h"
#include "shared/base/timer.h"
#include "shared/step/pending_reason.h"
#include "shared/step/update_list.h"

/* The delay from when a job is eligible to its first comment, for a rejected job and for a job with
 * assigned nodes. Each job update ends Slurm's backfill cycle, so jobs that start sooner get no
 * comment. */
constexpr int REJECTED_JOB_DELAY_S = 10;
constexpr int ASSIGNED_JOB_DELAY_S = 60;
/* Due times are rounded up to a multiple of this interval, so that comments are sent in batches. */
constexpr int BATCH_INTERVAL_S = 5;
constexpr int MAX_COMMENT_COUNT = 200;

typedef struct {
    const nm_cluster_state_t *cluster;
    GPtrArray *slurm_updates;
    int update_count;
    nm_timer_t timer;
    nm_reason_cache_t *reasons;
    nm_arena_t *arena;
    GHashTable *comments; /* comment_key_t -> interned comment */
} commenter_t;

/* The key of the comment cache. The struct has no padding, because keys are compared as bytes. */
typedef struct {
    const char *message;
    int64_t category; /* an nm_reason_t value, stored as int64_t */
    const char *size;
    nm_money_t price;
    int64_t time_limit_s;
} comment_key_t;

static void set_comment(commenter_t *commenter, const nm_job_t *job, const char *comment)
{
    if (commenter->update_count >= MAX_COMMENT_COUNT || g_strcmp0(job->comment, comment) == 0)
        return;
    nm_update_list_add_update(commenter->slurm_updates, NM_SLURM_COMMENT_JOB, NULL, comment,
                              job->id);
    commenter->update_count++;
}

static const char *format_comment(commenter_t *commenter, const comment_key_t *key)
{
    const char *comment = nm_cache_find_value(commenter->comments, key, sizeof *key);
    if (comment)
        return comment;
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text, "%s: %s", nm_reason_names[key->category], key->message);
    double price = nm_money_to_double(key->price);
    if (key->size)
        g_string_append_printf(text, "; size=%s price=%g/h", key->size, price);
    if (key->size && key->time_limit_s)
        g_string_append_printf(text, " max_cost=%.2f", price * (double)key->time_limit_s / 3600);
    comment = nm_arena_intern_string(commenter->arena, text->str);
    nm_cache_insert_value(commenter->comments, key, sizeof *key, (void *)comment);
    return comment;
}

static comment_key_t build_comment_key(const nm_demand_t *demand, const nm_pending_reason_t *reason)
{
    comment_key_t key = {reason->message, reason->category, demand->size, demand->price,
                         demand->job->time_limit_s};
    if (nm_demand_is_rejected(demand))
        return key;
    key.size = NULL;
    key.price = 0;
    NM_EACH (const nm_plan_node_t, node, demand->nodes) {
        key.size = key.size ?: nm_cluster_node_get_size(&node->base);
        key.price += nm_cluster_node_get_price(&node->base);
    }
    return key;
}

/* Whether Slurm's own pending reason already explains DEMAND. */
static bool has_slurm_reason(const nm_demand_t *demand)
{
    nm_rejection_code_t code = demand->rejection.code;
    return code == NM_REJECTION_INELIGIBLE || code == NM_REJECTION_BEGIN_TIME ||
           code == NM_REJECTION_NO_CLOUD_SIZES ||
           nm_rejection_get_category(&demand->rejection) == NM_REASON_SLURM_LIMIT;
}

static bool is_comment_due(commenter_t *commenter, const nm_demand_t *demand)
{
    const nm_job_t *job = demand->job;
    int64_t due_s = MAX(job->submit_s, MIN(job->eligible_s, commenter->timer.now_s)) +
                    (nm_demand_is_rejected(demand) ? REJECTED_JOB_DELAY_S : ASSIGNED_JOB_DELAY_S);
    return job->comment ||
           nm_timer_has_reached_deadline(&commenter->timer,
                                         nm_integer_divide_round_up(due_s, BATCH_INTERVAL_S) *
                                             BATCH_INTERVAL_S);
}

static void update_demand_comment(commenter_t *commenter, const nm_demand_t *demand)
{
    const char *comment = NULL;
    if (!has_slurm_reason(demand)) {
        nm_pending_reason_t reason = nm_reason_cache_get_reason(commenter->reasons, demand);
        /* With NM_REASON_STARTING, the comment stays unchanged; remove_stale_comments removes it
         * once the job runs. */
        if (reason.category == NM_REASON_STARTING || !is_comment_due(commenter, demand))
            return;
        comment_key_t key = build_comment_key(demand, &reason);
        comment = format_comment(commenter, &key);
    }
    for (guint i = 0; i < nm_demand_count_components(demand); i++) {
        const nm_job_t *job = nm_demand_get_component(demand, i);
        if (nm_access_policy_check_job(commenter->cluster->access, job).has_policy)
            set_comment(commenter, job, comment);
    }
}

static void remove_stale_comments(commenter_t *commenter)
{
    const nm_cluster_state_t *cluster = commenter->cluster;
    NM_EACH (const nm_job_t, job, cluster->snapshot->jobs)
        if (job->comment && job->state != NM_JOB_ENDED && !job->end_s &&
            (job->state == NM_JOB_RUNNING || cluster->is_wound_down ||
             !nm_access_policy_check_job(cluster->access, job).has_policy))
            set_comment(commenter, job, NULL);
}

static void write_job_costs(const nm_fleet_t *fleet, GPtrArray *slurm_updates)
{
    NM_EACH (const nm_job_cost_t, job_cost, fleet->job_costs) {
        g_autofree char *text = g_strdup_printf("cost=%.4f", nm_money_to_double(job_cost->cost));
        nm_update_list_add_update(slurm_updates, NM_SLURM_WRITE_JOB_COST, NULL, text,
                                  job_cost->job_id);
    }
}

int64_t nm_job_comments_append_updates(const nm_plan_result_t *result, GPtrArray *slurm_updates)
{
    const nm_cluster_state_t *cluster = result->plan->cluster;
    g_autoptr(nm_reason_cache_t) reasons = nm_reason_cache_new(result->plan, false);
    g_autoptr(nm_arena_t) arena = nm_arena_new();
    g_autoptr(GHashTable) comments = nm_cache_new();
    commenter_t commenter = {cluster, slurm_updates, 0,       nm_timer_new(cluster->now_s),
                             reasons, arena,         comments};
    remove_stale_comments(&commenter);
    /* An array has one demand per task range. Its job record gets the pending reason of the last
     * demand, because those tasks remain in the record longest. */
    const GPtrArray *demands = result->restrictions.demands;
    for (guint i = 0; i < demands->len && commenter.update_count < MAX_COMMENT_COUNT; i++) {
        const nm_demand_t *demand = demands->pdata[i];
        if (i + 1 == demands->len || ((nm_demand_t *)demands->pdata[i + 1])->job != demand->job)
            update_demand_comment(&commenter, demand);
    }
    write_job_costs(cluster->fleet, slurm_updates);
    return commenter.timer.deadline_s;
}
