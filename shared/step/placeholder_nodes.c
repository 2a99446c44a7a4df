#include "shared/step/placeholder_nodes.h"

#include <inttypes.h>

#include "shared/resources/admission_rules.h"
#include "shared/resources/subrequest.h"
#include "shared/resources/tres.h"
#include "shared/step/update_list.h"

/* The CPU count up to which enlarge_wide_class may enlarge a placeholder node. Slurm allocates one
 * bit for each core of each placeholder node in every scheduling plan. */
constexpr int MAX_PLACEHOLDER_CPUS = 2048;

typedef struct {
    int64_t cores;
    int64_t memory_mib;
} node_dimensions_t;

/* The definition of the placeholder nodes for the offers of one set of partitions. */
typedef struct {
    node_dimensions_t narrow;
    node_dimensions_t wide;
    int64_t memory_per_cpu_mib;
    node_dimensions_t per_gpu;
    int64_t threads_per_core;
    int64_t disk_mib;
    GPtrArray *gres;
    GString *features;
    GHashTable *feature_set;
} placeholder_spec_t;

static placeholder_spec_t *placeholder_spec_new(void)
{
    placeholder_spec_t *spec = g_new0(placeholder_spec_t, 1);
    spec->narrow = (node_dimensions_t){NM_UNLIMITED, NM_UNLIMITED};
    spec->gres = g_ptr_array_new_with_free_func(nm_gres_free);
    spec->features = g_string_new(NULL);
    spec->feature_set = g_hash_table_new(g_str_hash, g_str_equal);
    return spec;
}

static void placeholder_spec_free(void *value)
{
    placeholder_spec_t *spec = value;
    g_ptr_array_unref(spec->gres);
    g_string_free(spec->features, true);
    g_hash_table_unref(spec->feature_set);
    g_free(spec);
}

static void merge_gres(GPtrArray *merged, const nm_gres_t *gres)
{
    NM_EACH (nm_gres_t, existing, merged) {
        if (g_str_equal(existing->name, gres->name) && g_strcmp0(existing->type, gres->type) == 0) {
            existing->count = MAX(existing->count, gres->count);
            return;
        }
    }
    g_ptr_array_add(merged, nm_gres_copy(gres));
}

static void merge_offer(placeholder_spec_t *spec, const nm_offer_t *offer)
{
    int64_t threads = MAX(offer->threads_per_core, 1);
    int64_t cores = nm_integer_divide_round_up(offer->cpus, threads);
    /* Use at least the nominal memory_mib: usable_mib changes when a node joins, and a changed
     * definition would replace the placeholder nodes. */
    int64_t memory_mib = MAX(offer->memory_mib, offer->usable_mib);
    spec->narrow = (node_dimensions_t){MIN(spec->narrow.cores, cores),
                                       MIN(spec->narrow.memory_mib, memory_mib)};
    spec->wide =
        (node_dimensions_t){MAX(spec->wide.cores, cores), MAX(spec->wide.memory_mib, memory_mib)};
    spec->memory_per_cpu_mib = MAX(spec->memory_per_cpu_mib, memory_mib / MAX(offer->cpus, 1));
    int64_t gpus = nm_gres_get_count(offer->gres, "gpu", NULL);
    if (gpus)
        spec->per_gpu =
            (node_dimensions_t){MAX(spec->per_gpu.cores, nm_integer_divide_round_up(cores, gpus)),
                                MAX(spec->per_gpu.memory_mib, memory_mib / gpus)};
    spec->threads_per_core = MAX(spec->threads_per_core, threads);
    spec->disk_mib = MAX(spec->disk_mib, offer->disk_mib);
    NM_EACH (const nm_gres_t, gres, offer->gres)
        merge_gres(spec->gres, gres);
    for (char **feature = offer->features; *feature; feature++)
        if (g_hash_table_add(spec->feature_set, *feature))
            nm_comma_list_append_item(spec->features, *feature);
}

/* Slurm rejects a node that has the same generic resource both with and without a type. */
static void add_missing_gres_types(GPtrArray *gres_list)
{
    NM_EACH (nm_gres_t, gres, gres_list)
        if (!gres->type && nm_gres_get_count(gres_list, gres->name, NULL) > gres->count)
            gres->type = g_strdup("untyped");
}

/* With --exclusive, Slurm multiplies a job's per-GPU and per-CPU amounts by the node's GPU and CPU
 * counts, so SPEC's `wide` dimensions must be at least those products. */
static void enlarge_wide_class(placeholder_spec_t *spec)
{
    node_dimensions_t *wide = &spec->wide;
    int64_t gpus = MIN(nm_gres_get_count(spec->gres, "gpu", NULL), MAX_PLACEHOLDER_CPUS);
    wide->cores = MAX(wide->cores, MIN(gpus * spec->per_gpu.cores,
                                       MAX_PLACEHOLDER_CPUS / spec->threads_per_core));
    wide->memory_mib = MAX(wide->memory_mib, gpus * spec->per_gpu.memory_mib);
    wide->memory_mib =
        MAX(wide->memory_mib, wide->cores * spec->threads_per_core * spec->memory_per_cpu_mib);
}

static GPtrArray *build_placeholder_specs(const nm_settings_t *settings)
{
    GPtrArray *specs = g_ptr_array_new_with_free_func(placeholder_spec_free);
    g_autoptr(GHashTable) specs_by_partitions =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    NM_EACH (const nm_offer_t, offer, settings->offers) {
        g_autofree char *key = g_strjoinv(",", offer->partitions);
        placeholder_spec_t *spec = g_hash_table_lookup(specs_by_partitions, key);
        if (!spec) {
            g_ptr_array_add(specs, spec = placeholder_spec_new());
            g_hash_table_insert(specs_by_partitions, g_steal_pointer(&key), spec);
        }
        merge_offer(spec, offer);
    }
    NM_EACH (placeholder_spec_t, spec, specs) {
        /* Slurm rejects a restricted job unless some node has every feature that it requires. */
        nm_comma_list_append_item(spec->features, NM_SITE_FEATURE);
        if (!g_hash_table_contains(spec->feature_set, NM_ON_DEMAND_FEATURE))
            nm_comma_list_append_item(spec->features, NM_ON_DEMAND_FEATURE);
        add_missing_gres_types(spec->gres);
        enlarge_wide_class(spec);
    }
    return specs;
}

static char *format_node_definition(const placeholder_spec_t *spec,
                                    const node_dimensions_t *dimensions)
{
    g_autofree char *gres = nm_gres_format_list(spec->gres);
    return g_strdup_printf(
        "CPUs=%" PRId64 " Sockets=1 CoresPerSocket=%" PRId64 " ThreadsPerCore=%" PRId64
        " RealMemory=%" PRId64 " TmpDisk=%" PRId64 "%s%s Features=%s State=FUTURE",
        dimensions->cores * spec->threads_per_core, dimensions->cores, spec->threads_per_core,
        dimensions->memory_mib, spec->disk_mib, *gres ? " Gres=" : "", gres, spec->features->str);
}

typedef struct {
    const char *prefix;
    GPtrArray *slurm_updates;
    GHashTable *unmatched_nodes; /* name -> nm_node_t, of placeholders that no spec has matched */
    int64_t replica_count;       /* node count of each class, narrow and wide */
    int64_t missing_count;
} placeholder_repair_t;

static const nm_node_t *find_first_wide_node(const placeholder_repair_t *repair, const char *stem)
{
    g_autofree char *name = g_strconcat(stem, "w1", NULL);
    return g_hash_table_lookup(repair->unmatched_nodes, name);
}

/* True if NODE, which may be NULL, has less of any GRES than SPEC. A dynamic node can lose its GPU
 * types when slurmctld restarts. */
static bool has_lost_gres(const nm_node_t *node, const placeholder_spec_t *spec)
{
    if (!node)
        return false;
    g_autoptr(GPtrArray) node_gres = nm_tres_parse_list(node->gres);
    NM_EACH (const nm_gres_t, gres, spec->gres)
        if (nm_gres_get_count(node_gres, gres->name, gres->type) < gres->count)
            return true;
    return false;
}

/* If an admin resumes a placeholder node, Slurm pings it, and resolving its name could block
 * slurmctld. Each node therefore has NodeAddr=127.0.0.1 and Port=1, where no process listens. Slurm
 * 22.05 exits unless NodeAddr has one entry per node. */
static void create_node_range(placeholder_repair_t *repair, const char *stem, int64_t first,
                              int64_t last, const char *definition)
{
    g_autofree char *names = g_strdup_printf("%s[%" PRId64 "-%" PRId64 "]", stem, first, last);
    g_autoptr(GString) line = g_string_new(definition);
    for (int64_t replica = first; replica <= last; replica++)
        g_string_append(line, replica == first ? " Port=1 NodeAddr=127.0.0.1" : ",127.0.0.1");
    nm_update_list_add_update(repair->slurm_updates, NM_SLURM_CREATE_PLACEHOLDER, names, line->str,
                              0);
}

static void repair_class_nodes(placeholder_repair_t *repair, const char *spec_stem,
                               char class_letter, const char *definition)
{
    g_autofree char *stem = g_strdup_printf("%s%c", spec_stem, class_letter);
    g_autoptr(GString) name = g_string_new(NULL);
    g_autoptr(GString) visible_names = g_string_new(NULL);
    for (int64_t replica = 1, first_missing = 0; replica <= repair->replica_count + 1; replica++) {
        g_string_printf(name, "%s%" PRId64, stem, replica);
        const nm_node_t *node = g_hash_table_lookup(repair->unmatched_nodes, name->str);
        if (node && !node->future)
            nm_comma_list_append_item(visible_names, node->name);
        if (!node && replica <= repair->replica_count) {
            first_missing = first_missing ?: replica;
            repair->missing_count++;
            continue;
        }
        g_hash_table_remove(repair->unmatched_nodes, name->str);
        if (first_missing)
            create_node_range(repair, stem, first_missing, replica - 1, definition);
        first_missing = 0;
    }
    if (visible_names->len)
        nm_update_list_add_update(repair->slurm_updates, NM_SLURM_HIDE_PLACEHOLDER,
                                  visible_names->str, NULL, 0);
}

/* A placeholder node's name consists of the prefix, a digest of its definition, the letter a or b,
 * the class letter (n or w) and the replica number. Switching between a and b gives new names to
 * the replacements of nodes that lost their GRES. */
static void repair_spec_nodes(placeholder_repair_t *repair, const placeholder_spec_t *spec)
{
    g_autofree char *narrow = format_node_definition(spec, &spec->narrow);
    g_autofree char *wide = format_node_definition(spec, &spec->wide);
    guint digest = (g_str_hash(narrow) * 31 + g_str_hash(wide)) * 31 + (guint)repair->replica_count;
    g_autofree char *stem_a = g_strdup_printf("%s_%08xa", repair->prefix, digest);
    g_autofree char *stem_b = g_strdup_printf("%s_%08xb", repair->prefix, digest);
    const nm_node_t *node_a = find_first_wide_node(repair, stem_a);
    const nm_node_t *node_b = find_first_wide_node(repair, stem_b);
    bool use_stem_b =
        !has_lost_gres(node_b, spec) && (node_a ? has_lost_gres(node_a, spec) : node_b != NULL);
    /* For --mem=0, Slurm checks only the node that was created first, which must be in the narrow
     * class. */
    repair_class_nodes(repair, use_stem_b ? stem_b : stem_a, 'n', narrow);
    repair_class_nodes(repair, use_stem_b ? stem_b : stem_a, 'w', wide);
}

bool nm_repair_placeholder_nodes(const nm_snapshot_t *snapshot, const nm_settings_t *settings,
                                 GPtrArray *slurm_updates)
{
    g_autoptr(GPtrArray) specs = build_placeholder_specs(settings);
    g_autoptr(GHashTable) unmatched_nodes = g_hash_table_new(g_str_hash, g_str_equal);
    NM_EACH (nm_node_t, node, snapshot->nodes)
        if (nm_node_is_placeholder(node, settings))
            g_hash_table_insert(unmatched_nodes, (char *)node->name, node);

    placeholder_repair_t repair = {settings->prefix, slurm_updates, unmatched_nodes,
                                   .replica_count = settings->max_job_nodes};
    /* MaxNodeCount must allow 4 * replica_count nodes per spec: the narrow and wide classes, and
     * their replacements, which are created before the outdated nodes are deleted. */
    if (snapshot->max_node_count && specs->len)
        repair.replica_count =
            CLAMP(snapshot->max_node_count / (4 * specs->len), 1, repair.replica_count);
    NM_EACH (const placeholder_spec_t, spec, specs)
        repair_spec_nodes(&repair, spec);

    bool is_complete = !repair.missing_count;
    bool is_table_full = snapshot->max_node_count &&
                         snapshot->nodes->len + repair.missing_count > snapshot->max_node_count;
    g_autoptr(GString) outdated_names = g_string_new(NULL);
    NM_EACH (const nm_node_t, node, snapshot->nodes)
        if (g_hash_table_contains(unmatched_nodes, node->name) && !node->reservation)
            nm_comma_list_append_item(outdated_names, node->name);
    if (outdated_names->len && (is_complete || is_table_full))
        nm_update_list_add_update(slurm_updates, NM_SLURM_DELETE, outdated_names->str, NULL, 0);
    return is_complete;
}
