#include "plugin/snapshot/payers.h"

#include <pwd.h>

constexpr int64_t ASSOCIATION_TTL_US = 10 * G_USEC_PER_SEC;
constexpr int64_t MIN_RELOAD_INTERVAL_US = G_USEC_PER_SEC / 2;
constexpr int64_t UID_TTL_US = 300 * G_USEC_PER_SEC;

static char *format_parent_accounts(GHashTable *associations_by_id,
                                    const slurmdb_assoc_rec_t *association)
{
    GString *names = g_string_new(NULL);
    for (int depth = 0; depth < NM_MAX_ACCOUNT_DEPTH &&
                        (association = g_hash_table_lookup(
                             associations_by_id, GUINT_TO_POINTER(association->parent_id)));
         depth++)
        g_string_append_printf(names, "%s%s", depth ? "," : "", association->acct);
    return g_string_free(names, !names->len);
}

static nm_payer_directory_t *convert_associations(nm_slurm_list_t *list)
{
    g_autoptr(GPtrArray) associations = nm_slurm_get_list_items(list);
    g_autoptr(GHashTable) associations_by_id = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) listed_uids = g_hash_table_new(NULL, NULL);
    NM_EACH (slurmdb_assoc_rec_t, association, associations)
        g_hash_table_insert(associations_by_id, GUINT_TO_POINTER(association->id), association);

    nm_payer_directory_t *directory = nm_payer_directory_new();
    NM_EACH (const slurmdb_assoc_rec_t, association, associations) {
        if (!association->user) {
            nm_account_entry_t *account = nm_account_entry_new();
            *account =
                (nm_account_entry_t){g_strdup(association->acct),
                                     format_parent_accounts(associations_by_id, association)};
            g_ptr_array_add(directory->accounts, account);
        } else if (association->is_def == 1 && NM_IS_SET(association->uid) &&
                   g_hash_table_add(listed_uids, GUINT_TO_POINTER(association->uid))) {
            g_ptr_array_add(directory->users,
                            nm_user_entry_copy(&(nm_user_entry_t){
                                association->uid, association->user, association->acct}));
        }
    }
    nm_payer_directory_sort_entries(directory);
    return directory;
}

static bool is_account_missing(const nm_payer_directory_t *directory, const job_info_msg_t *jobs)
{
    for (uint32_t i = 0; i < jobs->record_count; i++) {
        const slurm_job_info_t *job = &jobs->job_array[i];
        if (job->assoc_id && (job->job_state & JOB_STATE_BASE) <= JOB_RUNNING &&
            !nm_payer_directory_find_account(directory, job->account))
            return true;
    }
    return false;
}

bool nm_payer_cache_load_associations(nm_payer_cache_t *cache, const slurm_conf_t *conf,
                                      const job_info_msg_t *jobs, GError **error)
{
    int64_t now_us = g_get_monotonic_time(), age_us = now_us - cache->loaded_us;
    if (cache->associations && age_us < ASSOCIATION_TTL_US &&
        (age_us < MIN_RELOAD_INTERVAL_US || !is_account_missing(cache->associations, jobs)))
        return true;
    assoc_mgr_info_msg_t *response = NULL;
    assoc_mgr_info_request_msg_t request = {.flags = ASSOC_MGR_INFO_FLAG_ASSOC};
    if (nm_slurm_has_accounting(conf) &&
        !nm_slurm_check_result(slurm_load_assoc_mgr_info(&request, &response), "read the accounts",
                               error))
        return false;
    nm_payer_directory_free(cache->associations);
    cache->associations = convert_associations(response ? response->assoc_list : NULL);
    cache->loaded_us = now_us;
    g_clear_pointer(&response, slurm_free_assoc_mgr_info_msg);
    return true;
}

/* Cached, because each lookup may query a network directory service. */
static int64_t lookup_uid(nm_payer_cache_t *cache, const char *name)
{
    int64_t *uid = g_hash_table_lookup(cache->uids, name);
    if (!uid) {
        char buffer[16384];
        struct passwd entry, *found = NULL;
        getpwnam_r(name, &entry, buffer, sizeof buffer, &found);
        uid = g_new(int64_t, 1);
        *uid = found ? (int64_t)found->pw_uid : -1;
        g_hash_table_insert(cache->uids, g_strdup(name), uid);
    }
    return *uid;
}

nm_payer_directory_t *nm_payer_cache_build_directory(nm_payer_cache_t *cache,
                                                     const nm_settings_t *settings,
                                                     const nm_allowance_t *allowance)
{
    if (g_get_monotonic_time() >= cache->uids_expire_us) {
        g_clear_pointer(&cache->uids, g_hash_table_unref);
        cache->uids = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
        cache->uids_expire_us = g_get_monotonic_time() + UID_TTL_US;
    }
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
    NM_EACH (const nm_budget_t, budget, settings->budgets)
        if (budget->scope == NM_SCOPE_USER && budget->name)
            g_hash_table_add(names, budget->name);
    for (guint i = 0; allowance && i < allowance->amounts->len; i++) {
        const nm_scoped_amount_t *amount = allowance->amounts->pdata[i];
        if (amount->scope == NM_SCOPE_USER && amount->name)
            g_hash_table_add(names, amount->name);
    }

    nm_payer_directory_t *directory = nm_payer_directory_copy(cache->associations);
    NM_EACH (const nm_user_entry_t, user, directory->users)
        g_hash_table_remove(names, user->name);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, names);
    for (void *name; g_hash_table_iter_next(&iterator, &name, NULL);) {
        nm_user_entry_t user = {.uid = lookup_uid(cache, name), .name = name};
        /* Slurm may store a user name in lower case, whereas budgets use the name in the host's
         * user database, so match by uid and replace Slurm's name. */
        nm_user_entry_t *listed =
            (nm_user_entry_t *)nm_payer_directory_find_user(cache->associations, user.uid);
        guint index;
        if (listed && g_ptr_array_find(cache->associations->users, listed, &index))
            nm_string_replace_value(&((nm_user_entry_t *)directory->users->pdata[index])->name,
                                    name);
        else if (user.uid >= 0)
            g_ptr_array_add(directory->users, nm_user_entry_copy(&user));
    }
    nm_payer_directory_sort_entries(directory);
    return directory;
}

void nm_payer_cache_clear(nm_payer_cache_t *cache)
{
    g_clear_pointer(&cache->associations, nm_payer_directory_free);
    g_clear_pointer(&cache->uids, g_hash_table_unref);
    cache->uids_expire_us = 0;
}
