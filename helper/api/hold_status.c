#include "helper/api/hold_status.h"

const char *nm_hold_get_unmet_reason(const nm_status_t *status, const nm_hold_t *hold)
{
    NM_EACH (const nm_pending_group_t, group, status->unmet_holds)
        if (nm_strv_contains(group->jobs, hold->name))
            return group->message;
    return status->last_pass_s > hold->created_s ? NULL : "the hold has not been planned yet";
}
