#include "helper/config/price_check.h"

#include "helper/base/format.h"

/* The maximum ratio between an offer's unit price and the median of its peer group (see
 * get_peer_group). A misplaced decimal point gives a ratio of 10; AWS's and Google's list prices
 * have ratios up to 3.2, except for shared-core machine types. */
constexpr double MAX_PRICE_RATIO = 5;
/* Machine types with at most MAX_SHARED_CORE_MIB of memory often share a core, so their price per
 * CPU is much lower. */
constexpr int MAX_SHARED_CORE_MIB = 2048;

/* The weights that get_unit_price uses to convert memory and GPUs to CPU equivalents. Depending on
 * its model, a GPU costs 1/3 to 4 times the price that its weight implies. */
constexpr double MIB_PER_CPU = 8192;
constexpr double CPUS_PER_GPU = 16;
constexpr double GPU_NODE_WEIGHT = 1.6;

static double get_unit_price(const nm_offer_t *offer)
{
    int64_t gpus = nm_gres_get_count(offer->gres, "gpu", NULL);
    double units = offer->cpus + offer->memory_mib / MIB_PER_CPU + gpus * CPUS_PER_GPU;
    return offer->price / (gpus ? units * GPU_NODE_WEIGHT : units);
}

static int compare_unit_prices(const void *a, const void *b)
{
    double left = get_unit_price(*(const nm_offer_t *const *)a),
           right = get_unit_price(*(const nm_offer_t *const *)b);
    return (left > right) - (left < right);
}

/* Returns OFFER's peer group in GROUPS, and creates it if absent. Peers have the same `provider`
 * and `spot` values and, if MATCH_GRES, the same GRES names and types. */
static GPtrArray *get_peer_group(GHashTable *groups, const nm_offer_t *offer, bool match_gres)
{
    g_autoptr(GString) key = g_string_new(NULL);
    g_string_printf(key, "%s %d %d", offer->provider, offer->spot, match_gres);
    NM_EACH (const nm_gres_t, gres, offer->gres)
        if (match_gres)
            g_string_append_printf(key, " %s:%s", gres->name, gres->type ?: "");
    GPtrArray *group = g_hash_table_lookup(groups, key->str);
    if (!group) {
        group = g_ptr_array_new();
        g_hash_table_insert(groups, g_strdup(key->str), group);
    }
    return group;
}

static void check_offer_price(const nm_offer_t *offer, const GPtrArray *sorted_peers,
                              GPtrArray *notes)
{
    const nm_offer_t *median = sorted_peers->pdata[sorted_peers->len / 2];
    double ratio = get_unit_price(offer) / get_unit_price(median);
    const nm_offer_t *cheaper = ratio > 1 ? median : offer;
    double factor = MAX(ratio, 1 / ratio);
    if (factor <= MAX_PRICE_RATIO ||
        (cheaper->memory_mib <= MAX_SHARED_CORE_MIB && cheaper->cpus <= 2))
        return;
    g_ptr_array_add(
        notes, g_strdup_printf(
                   "is the price of %s, %s, mistyped? For its CPUs, memory and GPUs, it "
                   "is %.0f times %s than that of %s, %s",
                   offer->id, nm_format_money(offer->price).str, factor,
                   ratio > 1 ? "higher" : "lower", median->id, nm_format_money(median->price).str));
}

void nm_price_check_add_notes(const nm_settings_t *settings, GPtrArray *notes)
{
    g_autoptr(GHashTable) groups =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_ptr_array_unref);
    g_autoptr(GPtrArray) priced_offers = g_ptr_array_new();
    NM_EACH (nm_offer_t, offer, settings->offers)
        if (offer->price)
            g_ptr_array_add(priced_offers, offer);
    g_ptr_array_sort(priced_offers, compare_unit_prices);
    NM_EACH (nm_offer_t, offer, priced_offers) {
        g_ptr_array_add(get_peer_group(groups, offer, true), offer);
        g_ptr_array_add(get_peer_group(groups, offer, false), offer);
    }
    /* A median identifies an outlier only among three or more offers, so with fewer `peers`, use
     * the peer group that ignores GRES. */
    NM_EACH (const nm_offer_t, offer, priced_offers) {
        const GPtrArray *peers = get_peer_group(groups, offer, true);
        check_offer_price(offer, peers->len >= 3 ? peers : get_peer_group(groups, offer, false),
                          notes);
    }
}
