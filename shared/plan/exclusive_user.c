#include "shared/plan/exclusive_user.h"

int64_t nm_demand_get_exclusive_uid(const nm_demand_t *demand)
{
    bool is_exclusive = demand->job && demand->subrequest->request->flags & NM_EXCLUSIVE_USER;
    return is_exclusive ? demand->job->uid : NM_NO_EXCLUSIVE_USER;
}

bool nm_exclusive_user_has_conflict(const nm_plan_node_t *node, const nm_subrequest_t *subrequest)
{
    const nm_node_t *slurm_node = node->base.slurm_node;
    if (slurm_node && slurm_node->owned && slurm_node->owner != subrequest->uid)
        return true;
    bool is_exclusive = subrequest->request->flags & NM_EXCLUSIVE_USER;
    NM_EACH (const nm_job_t, job, node->base.running_jobs)
        if (is_exclusive && job->uid != subrequest->uid)
            return true;
    NM_EACH (const nm_demand_t, demand, node->demands)
        if (demand->job && demand->job->uid != subrequest->uid &&
            (is_exclusive || nm_demand_get_exclusive_uid(demand) != NM_NO_EXCLUSIVE_USER))
            return true;
    return false;
}
