/* Fetches the status from the helper and applies the filters of a view. */
#include "helper/commands/helper_client.h"
#include "helper/commands/status/view.h"

typedef bool (*predicate_f)(const nm_view_t *view, const void *item);

static bool is_instance_count_selected(const nm_view_t *view, const void *item)
{
    const nm_instance_count_t *group = item;
    return nm_filter_matches_value(view->sizes, group->size) &&
           nm_filter_matches_value(view->states, nm_state_names[group->state]);
}

static bool is_instance_selected(const nm_view_t *view, const void *item)
{
    const nm_instance_t *instance = item;
    return is_instance_count_selected(
               view, &(nm_instance_count_t){.size = instance->size, .state = instance->state}) &&
           (!view->node || g_strcmp0(view->node, instance->name) == 0);
}

static bool is_pending_group_selected(const nm_view_t *view, const void *item)
{
    const nm_pending_group_t *group = item;
    return nm_filter_matches_value(view->reasons, nm_reason_names[group->reason]) &&
           (!view->user || group->uid == view->uid);
}

static void filter_list(GPtrArray *list, predicate_f matches, const nm_view_t *view)
{
    guint match_count = 0;
    for (guint i = 0; i < list->len; i++) {
        void *item = list->pdata[i];
        if (matches(view, item)) {
            list->pdata[i] = list->pdata[match_count];
            list->pdata[match_count++] = item;
        }
    }
    g_ptr_array_set_size(list, match_count);
}

nm_status_t *nm_view_fetch_status(const nm_view_t *view, nm_query_t query, GError **error)
{
    bool requests_lists = query.include_nodes || query.include_jobs;
    query.account = view->query.account;
    query.include_jobs |= view->user || query.account;
    nm_status_t *status = requests_lists
                              ? nm_helper_get_active_status(&query, error)
                              : nm_helper_send_query("status", &query, &nm_status_schema, error);
    if (status) {
        filter_list(status->instance_counts, is_instance_count_selected, view);
        filter_list(status->instances, is_instance_selected, view);
        filter_list(status->pending_groups, is_pending_group_selected, view);
    }
    return status;
}
