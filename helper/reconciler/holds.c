#include "helper/reconciler/holds.h"

#include <inttypes.h>

#include "helper/base/quantity.h"

constexpr int MAX_HOLD_COUNT = 1000;
/* The maximum sum of bundle->count over one capacity hold. */
constexpr int MAX_BUNDLE_COUNT = 100'000;

struct nm_holds {
    GPtrArray *list;

    /* The fields below are not stored in the ledger. */
    nm_clock_t *clock;
    nm_journal_t *journal;
};

NM_DEFINE_STATE_SECTION(holds, NM_FIELD(holds, LIST, list, "holds", .detail = &nm_hold_schema));

nm_holds_t *nm_holds_new(nm_global_state_t *state, nm_clock_t *clock, nm_journal_t *journal)
{
    nm_holds_t *holds = nm_global_state_load_section(state, &section_schema);
    holds->clock = clock;
    holds->journal = journal;
    return holds;
}

void nm_holds_free(nm_holds_t *holds)
{
    nm_schema_free_value(&section_schema, holds);
}

/* Sets ERROR and returns false. */
G_GNUC_PRINTF(2, 3) static bool reject_hold(GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_propagate_error(error, g_error_new_valist(NM_ERROR, NM_ERROR_INPUT, format, arguments));
    va_end(arguments);
    return false;
}

static bool validate_amount(const char *name, int64_t amount, int min_amount, GError **error)
{
    return (amount >= min_amount && amount <= NM_MAX_NODE_MEMORY_MIB) ||
           reject_hold(error, "a bundle's %s must be from %d to 2^30, got %" PRId64, name,
                       min_amount, amount);
}

/* A capacity hold is stored and then sent to the plugin at every pass, so an invalid BUNDLE would
 * persist. */
static bool validate_bundle(const nm_bundle_t *bundle, GError **error)
{
    NM_EACH (const nm_gres_t, gres, bundle->gres) {
        if (!gres->name)
            return reject_hold(error, "a bundle's gres has no name");
        if (!validate_amount("gres count", gres->count, 1, error))
            return false;
    }
    if (bundle->count < 1)
        return reject_hold(error, "a bundle's count must be at least 1, got %" PRId64,
                           bundle->count);
    if (!bundle->cpus && !bundle->memory_mib && !bundle->gres->len)
        return reject_hold(error, "a bundle must set cpus, memory_mib or gres");
    return validate_amount("cpus", bundle->cpus, 0, error) &&
           validate_amount("memory_mib", bundle->memory_mib, 0, error);
}

bool nm_holds_validate_hold(const nm_holds_t *holds, const nm_hold_t *hold,
                            const nm_settings_t *settings, GError **error)
{
    if (!hold->name || !g_regex_match_simple("^[\\w.-]{1,64}\\z", hold->name, G_REGEX_RAW, 0))
        return reject_hold(
            error, "a hold's name must be 1 to 64 letters, digits, '.', '_' or '-', got '%s'",
            hold->name ?: "");
    int64_t bundle_count = 0;
    NM_EACH (const nm_bundle_t, bundle, hold->bundles) {
        if (!validate_bundle(bundle, error))
            return false;
        bundle_count += MIN(bundle->count, MAX_BUNDLE_COUNT + 1);
    }
    if (bundle_count < 1 || bundle_count > MAX_BUNDLE_COUNT)
        return reject_hold(error, "hold %s must have from 1 to %d bundles, got %s", hold->name,
                           MAX_BUNDLE_COUNT, bundle_count ? "more" : "0");
    if (hold->partition && !nm_settings_find_partition(settings, hold->partition))
        return reject_hold(error, "partition '%s' of hold %s is not in nodemgr.conf",
                           hold->partition, hold->name);
    int64_t now_s = nm_clock_get_time_s(holds->clock);
    if (hold->until_s && hold->until_s <= now_s)
        return reject_hold(error,
                           "the end time of hold %s is in the past: until_s is %" PRId64
                           " and the current time is %" PRId64,
                           hold->name, hold->until_s, now_s);
    if (holds->list->len >= MAX_HOLD_COUNT)
        return reject_hold(error, "the limit of %d holds is reached; release one first",
                           MAX_HOLD_COUNT);
    return true;
}

bool nm_holds_add_hold(nm_holds_t *holds, const nm_hold_t *hold)
{
    bool replaced = nm_holds_remove_hold(holds, hold->name, "replaced");
    nm_hold_t *copy = nm_hold_copy(hold);
    copy->created_s = nm_clock_get_time_s(holds->clock);
    g_ptr_array_add(holds->list, copy);
    nm_journal_log_event(holds->journal, "hold", NULL, "%s: requested by an admin", hold->name);
    nm_journal_record_change(holds->journal);
    return replaced;
}

bool nm_holds_remove_hold(nm_holds_t *holds, const char *name, const char *reason)
{
    NM_EACH (nm_hold_t, hold, holds->list) {
        if (g_strcmp0(hold->name, name) == 0) {
            nm_journal_log_event(holds->journal, "unhold", NULL, "%s: %s", name, reason);
            nm_journal_record_change(holds->journal);
            return g_ptr_array_remove(holds->list, hold);
        }
    }
    return false;
}

void nm_holds_remove_all_holds(nm_holds_t *holds, const char *reason)
{
    while (holds->list->len)
        nm_holds_remove_hold(holds, ((nm_hold_t *)holds->list->pdata[0])->name, reason);
}

void nm_holds_remove_expired_holds(nm_holds_t *holds)
{
    for (guint i = holds->list->len; i-- > 0;) {
        const nm_hold_t *hold = holds->list->pdata[i];
        if (hold->until_s && nm_clock_check_deadline(holds->clock, hold->until_s))
            nm_holds_remove_hold(holds, hold->name, "expired");
    }
}

const GPtrArray *nm_holds_list_holds(const nm_holds_t *holds)
{
    return holds->list;
}
