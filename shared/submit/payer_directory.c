#include "shared/submit/payer_directory.h"

#include <stdlib.h>

// clang-format off
NM_DEFINE_SCHEMA(user_entry, "user",
    NM_FIELD(user_entry, INT, uid, "uid"),
    NM_FIELD(user_entry, STRING, name, "name"),
    NM_FIELD(user_entry, STRING, default_account, "default_account"));

NM_DEFINE_SCHEMA(account_entry, "account",
    NM_FIELD(account_entry, STRING, name, "name"),
    NM_FIELD(account_entry, STRING, parent_accounts, "parent_accounts"));

NM_DEFINE_SCHEMA(payer_directory, "payers",
    NM_FIELD(payer_directory, LIST, users, "users", .detail = &nm_user_entry_schema),
    NM_FIELD(payer_directory, LIST, accounts, "accounts", .detail = &nm_account_entry_schema));
// clang-format on

static int compare_users(const void *a, const void *b)
{
    int64_t uid_a = (*(nm_user_entry_t *const *)a)->uid,
            uid_b = (*(nm_user_entry_t *const *)b)->uid;
    return (uid_a > uid_b) - (uid_a < uid_b);
}

static int compare_accounts(const void *a, const void *b)
{
    return g_strcmp0((*(nm_account_entry_t *const *)a)->name,
                     (*(nm_account_entry_t *const *)b)->name);
}

void nm_payer_directory_sort_entries(nm_payer_directory_t *directory)
{
    g_ptr_array_sort(directory->users, compare_users);
    g_ptr_array_sort(directory->accounts, compare_accounts);
}

static const void *find_entry(const GPtrArray *entries, const void *key, GCompareFunc compare)
{
    void *const *found =
        entries->len ? bsearch(&key, entries->pdata, entries->len, sizeof key, compare) : NULL;
    return found ? *found : NULL;
}

const nm_user_entry_t *nm_payer_directory_find_user(const nm_payer_directory_t *directory,
                                                    int64_t uid)
{
    return find_entry(directory->users, &(nm_user_entry_t){.uid = uid}, compare_users);
}

const nm_account_entry_t *nm_payer_directory_find_account(const nm_payer_directory_t *directory,
                                                          const char *name)
{
    return find_entry(directory->accounts, &(nm_account_entry_t){.name = (char *)name},
                      compare_accounts);
}
