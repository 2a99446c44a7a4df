#include "helper/config/budgets.h"

static bool read_amount(const nm_value_t *value, nm_budget_t *budget, GError **error)
{
    if (!nm_value_check_kind(value, NM_VALUE_SCALAR, error))
        return false;
    if (g_ascii_strcasecmp(value->string, "unlimited") == 0) {
        budget->amount = NM_UNLIMITED;
        return true;
    }
    if (!nm_regex_is_full_match("(?i)[^/]+/ *(day|month) *", value->string))
        return nm_value_set_error(value, error,
                                  "'%s' needs a period: write \"100/day\" or \"3000/month\"",
                                  value->string);
    g_auto(GStrv) parts = g_strsplit(value->string, "/", 2);
    budget->period =
        nm_regex_is_full_match("(?i) *day *", parts[1]) ? NM_PERIOD_DAY : NM_PERIOD_MONTH;
    return nm_quantity_parse_money(g_strstrip(parts[0]), &budget->amount, error) ||
           nm_value_prefix_error(value, error);
}

bool nm_budgets_read_fleet_budget(const nm_value_t *value, void *field, GError **error)
{
    g_autoptr(nm_budget_t) budget = nm_budget_new();
    budget->scope = NM_SCOPE_FLEET;
    if (!read_amount(value, budget, error))
        return false;
    if (budget->amount != NM_UNLIMITED)
        g_ptr_array_add(*(GPtrArray **)field, g_steal_pointer(&budget));
    return true;
}

/* Reads `NAME = AMOUNT`, or `LABEL = { name = NAME; budget = AMOUNT; }` for a NAME that is not a
 * valid libconfig key. LABEL is ignored. */
static bool read_entry(const nm_value_t *entry, nm_budget_t *budget, GError **error)
{
    const char *name = entry->key;
    const nm_value_t *amount = entry;
    if (entry->kind == NM_VALUE_MAP) {
        const nm_value_t *name_value = nm_value_get_member(entry, "name");
        amount = nm_value_get_member(entry, "budget");
        if (!amount || !name_value || entry->items->len != 2)
            return nm_value_set_error(
                entry, error,
                "a group needs exactly the keys 'name' and 'budget', such as "
                "{ name = \"jane.doe\"; budget = \"10/day\"; }, or with --set "
                "{name: jane.doe, budget: 10/day}");
        if (!nm_value_check_kind(name_value, NM_VALUE_SCALAR, error))
            return false;
        name = name_value->string;
    }
    if (!g_utf8_validate(name, -1, NULL) ||
        !nm_regex_is_full_match("[^,\\x00-\\x1f\\x7f]{1,255}", name))
        return nm_value_set_error(entry, error,
                                  "name '%s' must have 1 to 255 characters, and no comma or "
                                  "control character",
                                  name);
    /* Slurm stores account names in lower case. User names are case-sensitive. */
    budget->name = budget->scope == NM_SCOPE_ACCOUNT ? g_ascii_strdown(name, -1) : g_strdup(name);
    return read_amount(amount, budget, error);
}

static int compare_names(const void *a, const void *b, void *)
{
    return g_strcmp0(a, b);
}

static bool read_scope(const nm_value_t *map, nm_budget_scope_t scope, GPtrArray *budgets,
                       GError **error)
{
    if (!nm_value_check_kind(map, NM_VALUE_MAP, error))
        return false;
    g_autoptr(GTree) by_name =
        g_tree_new_full(compare_names, NULL, NULL, (GDestroyNotify)nm_budget_free);
    NM_EACH (const nm_value_t, entry, map->items) {
        g_autoptr(nm_budget_t) budget = nm_budget_new();
        budget->scope = scope;
        if (!read_entry(entry, budget, error))
            return false;
        /* An entry from --set has `line` 0 and follows the file's entries, so it replaces an entry
         * of the same name instead of being rejected as a duplicate. */
        if (entry->line && g_tree_lookup(by_name, budget->name))
            return nm_value_set_error(entry, error, "%s '%s' is given twice",
                                      nm_budget_scope_names[scope], budget->name);
        char *name = budget->name;
        g_tree_replace(by_name, name, g_steal_pointer(&budget));
    }

    /* An "unlimited" entry only exempts its account or user from the `default` budget, so the entry
     * is dropped if the `default` budget is absent or unlimited. */
    const nm_budget_t *default_budget = g_tree_lookup(by_name, NM_DEFAULT_BUDGET_NAME);
    bool has_default = default_budget && default_budget->amount != NM_UNLIMITED;
    for (GTreeNode *node = g_tree_node_first(by_name); node; node = g_tree_node_next(node)) {
        const nm_budget_t *budget = g_tree_node_value(node);
        if (has_default || budget->amount != NM_UNLIMITED)
            g_ptr_array_add(budgets, nm_budget_copy(budget));
    }
    return true;
}

bool nm_budgets_read_account_budgets(const nm_value_t *value, void *field, GError **error)
{
    return read_scope(value, NM_SCOPE_ACCOUNT, *(GPtrArray **)field, error);
}

bool nm_budgets_read_user_budgets(const nm_value_t *value, void *field, GError **error)
{
    return read_scope(value, NM_SCOPE_USER, *(GPtrArray **)field, error);
}
