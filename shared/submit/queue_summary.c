#include "shared/submit/queue_summary.h"

#include <inttypes.h>
#include <string.h>

#include "shared/base/cache.h"
#include "shared/resources/node_profile.h"

// clang-format off
NM_DEFINE_SCHEMA(job_class, "job_class",
    NM_FIELD(job_class, STRING, constraint, "constraint"),
    NM_FIELD(job_class, STRING, prefer, "prefer"),
    NM_FIELD(job_class, STRING, partitions, "partitions"),
    NM_FIELD(job_class, INT, min_nodes, "min_nodes"),
    NM_FIELD(job_class, INT, time_limit_s, "time_limit_s"),
    NM_FIELD(job_class, BOOL, is_pending, "is_pending"),
    NM_FIELD(job_class, BOOL, is_ambiguous, "is_ambiguous"),
    NM_FIELD(job_class, STRING, names, "names"));

NM_DEFINE_SCHEMA(queue_summary, "queue",
    NM_FIELD(queue_summary, LIST, classes, "classes", .detail = &nm_job_class_schema));
// clang-format on

/* The struct must have no padding, because keys are compared as bytes. Its strings are interned. */
typedef struct {
    const char *constraint;
    const char *prefer;
    const char *partitions;
    int64_t min_nodes;
    int64_t time_limit_s;
    int64_t is_pending;
    int64_t is_ambiguous;
} class_key_t;

typedef struct {
    class_key_t key;
    GString *names;
} class_draft_t;

/* The merged attributes of an array's tasks or a heterogeneous job's components. */
typedef struct {
    int64_t id;
    class_key_t key;
    const nm_job_t *first_job;
} parent_t;

typedef struct {
    GHashTable *drafts_by_key;
    GPtrArray *drafts;
    GHashTable *parents_by_id;
    GPtrArray *parents;
    GStringChunk *strings;
} summary_builder_t;

static class_key_t get_class_key(const nm_job_t *job)
{
    return (class_key_t){job->stored.constraint,
                         job->stored.prefer,
                         job->stored.partitions,
                         job->request.min_nodes,
                         job->time_limit_s,
                         job->state == NM_JOB_PENDING,
                         false};
}

static GString *get_class_names(summary_builder_t *builder, const class_key_t *key)
{
    class_draft_t *draft = nm_cache_find_value(builder->drafts_by_key, key, sizeof *key);
    if (!draft) {
        draft = g_new(class_draft_t, 1);
        *draft = (class_draft_t){*key, g_string_new(NULL)};
        nm_cache_insert_value(builder->drafts_by_key, key, sizeof *key, draft);
        g_ptr_array_add(builder->drafts, draft);
    }
    return draft->names;
}

static void merge_partitions(summary_builder_t *builder, class_key_t *merged,
                             const char *partitions)
{
    if (merged->partitions == partitions)
        return;
    g_auto(GStrv) names = g_strsplit(partitions ?: "", ",", -1);
    for (char **name = names; *name; name++) {
        if (nm_comma_list_has_item(merged->partitions, *name))
            continue;
        g_autofree char *joined = g_strjoin(",", *name, merged->partitions, NULL);
        merged->partitions = g_string_chunk_insert_const(builder->strings, joined);
    }
}

/* Merges JOB into the parent_t of its array or heterogeneous job. Only pending jobs can be
 * restricted, so their attributes override those of running tasks or components. */
static void merge_job_into_parent(summary_builder_t *builder, const nm_job_t *job)
{
    int64_t id = nm_job_get_parent_id(job);
    class_key_t key = get_class_key(job);
    parent_t *parent = g_hash_table_lookup(builder->parents_by_id, &id);
    if (!parent) {
        parent = g_new(parent_t, 1);
        *parent = (parent_t){id, key, job};
        g_hash_table_insert(builder->parents_by_id, &parent->id, parent);
        g_ptr_array_add(builder->parents, parent);
    } else if (!parent->key.is_pending) {
        *parent = (parent_t){id, key, job};
    } else if (key.is_pending) {
        parent->key.is_ambiguous |=
            job->request.constraint != parent->first_job->request.constraint ||
            job->request.prefer != parent->first_job->request.prefer ||
            !key.prefer != !parent->key.prefer;
        parent->key.time_limit_s = MIN(parent->key.time_limit_s ?: key.time_limit_s,
                                       key.time_limit_s ?: parent->key.time_limit_s);
        merge_partitions(builder, &parent->key, key.partitions);
    }
}

static void add_job(summary_builder_t *builder, const nm_job_t *job)
{
    class_key_t key = get_class_key(job);
    GString *names = get_class_names(builder, &key);
    if (!job->het_id && !job->array_id) {
        g_string_append_printf(names, "%" PRId64 " ", job->id);
        return;
    }
    int64_t parent_id = nm_job_get_parent_id(job);
    merge_job_into_parent(builder, job);
    if (job->id != parent_id)
        g_string_append_printf(names, "%" PRId64 ":%" PRId64 " ", job->id, parent_id);
    if (job->het_id)
        g_string_append_printf(names, "%" PRId64 "+%" PRId64 " ", parent_id, job->het_offset);
    else if (job->array_tasks && !strpbrk(job->array_tasks, ",-"))
        g_string_append_printf(names, "%" PRId64 "_%s ", parent_id, job->array_tasks);
}

nm_queue_summary_t *nm_queue_summary_build_from_snapshot(const nm_snapshot_t *snapshot)
{
    g_autoptr(GHashTable) drafts_by_key = nm_cache_new();
    g_autoptr(GHashTable) parents_by_id = g_hash_table_new(g_int64_hash, g_int64_equal);
    g_autoptr(GPtrArray) drafts = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) parents = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GStringChunk) strings = g_string_chunk_new(256);
    summary_builder_t builder = {drafts_by_key, drafts, parents_by_id, parents, strings};
    NM_EACH (const nm_job_t, job, snapshot->jobs)
        if (job->state != NM_JOB_ENDED)
            add_job(&builder, job);
    NM_EACH (const parent_t, parent, parents)
        g_string_append_printf(get_class_names(&builder, &parent->key), "%" PRId64 " ", parent->id);

    nm_queue_summary_t *summary = nm_queue_summary_new();
    NM_EACH (const class_draft_t, draft, drafts) {
        const class_key_t *key = &draft->key;
        nm_job_class_t *job_class = g_new(nm_job_class_t, 1);
        *job_class = (nm_job_class_t){
            g_strdup(key->constraint), g_strdup(key->prefer),
            g_strdup(key->partitions), key->min_nodes,
            key->time_limit_s,         key->is_pending,
            key->is_ambiguous,         g_strchomp(g_string_free(draft->names, false))};
        g_ptr_array_add(summary->classes, job_class);
    }
    return summary;
}

struct nm_job_index {
    nm_queue_summary_t *summary; /* each class's `names` string is split in place */
    GHashTable *classes;         /* job name -> nm_job_class_t */
    GHashTable *parent_ids;      /* job name -> the parent id as a string */
};

nm_job_index_t *nm_job_index_new(nm_queue_summary_t *summary)
{
    nm_job_index_t *index = g_new(nm_job_index_t, 1);
    *index = (nm_job_index_t){summary, g_hash_table_new(g_str_hash, g_str_equal),
                              g_hash_table_new(g_str_hash, g_str_equal)};
    NM_EACH (nm_job_class_t, job_class, summary->classes) {
        for (char *cursor = job_class->names, *parent_id; (parent_id = strsep(&cursor, " "));) {
            char *name = strsep(&parent_id, ":");
            g_hash_table_insert(index->classes, name, job_class);
            if (parent_id)
                g_hash_table_insert(index->parent_ids, name, parent_id);
        }
    }
    return index;
}

void nm_job_index_free(nm_job_index_t *index)
{
    if (!index)
        return;
    g_hash_table_unref(index->classes);
    g_hash_table_unref(index->parent_ids);
    nm_queue_summary_free(index->summary);
    g_free(index);
}

const nm_job_class_t *nm_job_index_find_class(const nm_job_index_t *index, const char *name,
                                              int64_t *parent_id)
{
    /* Slurm reads the id with strtol, so "007" also selects job 7. */
    *parent_id = g_ascii_strtoll(name, NULL, 10);
    if (!index)
        return NULL;
    g_autofree char *id = g_strdup_printf("%" PRId64, *parent_id);
    *parent_id = g_ascii_strtoll(g_hash_table_lookup(index->parent_ids, id) ?: id, NULL, 10);
    return g_hash_table_lookup(index->classes, name) ?: g_hash_table_lookup(index->classes, id);
}
