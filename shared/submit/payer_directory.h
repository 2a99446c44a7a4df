/* The user and account data that the worker publishes for the submit hook, which must not do I/O to
 * look it up. */
#pragma once

#include "shared/base/schema.h"

typedef struct {
    int64_t uid;
    char *name;
    char *default_account; /* the user's default account, or NULL if there is none */
} nm_user_entry_t;
NM_DECLARE_SCHEMA(user_entry)

typedef struct {
    char *name;
    char *parent_accounts; /* the account's ancestors, nearest first, comma-separated */
} nm_account_entry_t;
NM_DECLARE_SCHEMA(account_entry)

typedef struct {
    GPtrArray *users;    /* sorted by uid; includes every user whom a budget or allowance names */
    GPtrArray *accounts; /* sorted by name; empty without slurmdbd */
} nm_payer_directory_t;
NM_DECLARE_SCHEMA(payer_directory)

void nm_payer_directory_sort_entries(nm_payer_directory_t *directory);

/* These return NULL if there is no such entry. NAME may be NULL. */
const nm_user_entry_t *nm_payer_directory_find_user(const nm_payer_directory_t *directory,
                                                    int64_t uid);
const nm_account_entry_t *nm_payer_directory_find_account(const nm_payer_directory_t *directory,
                                                          const char *name);
