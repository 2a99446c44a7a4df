#include "shared/resources/restricted_constraint.h"

#include <inttypes.h>
#include <string.h>

#include "shared/base/containers.h"
#include "shared/resources/admission_rules.h"
#include "shared/resources/constraint.h"

#define SITE_SUFFIX "|" NM_SITE_FEATURE
#define NO_SPOT_SUFFIX "&" NM_ON_DEMAND_FEATURE
/* If the only allowed size is named NM_ON_DEMAND_FEATURE, the name is written twice, so that the
 * group differs from the group for no_spot. */
#define ON_DEMAND_SIZE NM_ON_DEMAND_FEATURE "|" NM_ON_DEMAND_FEATURE

/* Returns the feature group that encodes RESTRICTION, without parentheses. */
static char *format_group(const nm_job_restriction_t *restriction)
{
    if (restriction->site_only)
        return g_strdup(NM_SITE_FEATURE);
    if (!restriction->sizes)
        return g_strdup(NM_ON_DEMAND_FEATURE SITE_SUFFIX);
    const char *sizes =
        g_str_equal(restriction->sizes, NM_ON_DEMAND_FEATURE) ? ON_DEMAND_SIZE : restriction->sizes;
    return g_strdelimit(
        g_strconcat(sizes, restriction->no_spot ? NO_SPOT_SUFFIX : "", SITE_SUFFIX, NULL), ",",
        '|');
}

static bool remove_suffix(char *text, const char *suffix)
{
    if (!g_str_has_suffix(text, suffix))
        return false;
    text[strlen(text) - strlen(suffix)] = '\0';
    return true;
}

static nm_job_restriction_t parse_group(const char *group)
{
    if (g_str_equal(group, NM_SITE_FEATURE))
        return (nm_job_restriction_t){.site_only = true};
    g_autofree char *sizes = g_strdup(group);
    if (!remove_suffix(sizes, SITE_SUFFIX))
        return (nm_job_restriction_t){};
    if (g_str_equal(sizes, NM_ON_DEMAND_FEATURE))
        return (nm_job_restriction_t){.no_spot = true};
    bool no_spot = remove_suffix(sizes, NO_SPOT_SUFFIX);
    if (!*sizes || strpbrk(sizes, "&,*()[]"))
        return (nm_job_restriction_t){};
    return (nm_job_restriction_t){.no_spot = no_spot,
                                  .sizes = g_str_equal(sizes, ON_DEMAND_SIZE)
                                               ? g_strdup(NM_ON_DEMAND_FEATURE)
                                               : g_strdelimit(g_strdup(sizes), "|", ',')};
}

/* A constraint term in string form, which is simpler to rewrite than nm_constraint_term_t. */
typedef struct {
    char op;
    char *features; /* the term's feature expression, without parentheses */
    int64_t count;
    bool bracketed;
} term_t;

static void term_clear(void *value)
{
    g_free(((term_t *)value)->features);
}

static term_t *get_term(const GArray *terms, guint index)
{
    return &g_array_index(terms, term_t, index);
}

/* Returns NULL if TEXT is malformed. */
static GArray *parse_terms(const char *text)
{
    g_autoptr(nm_constraint_t) constraint = nm_constraint_parse_expression(text);
    if (!constraint)
        return NULL;
    GArray *terms = g_array_new(false, false, sizeof(term_t));
    g_array_set_clear_func(terms, term_clear);
    NM_EACH (const nm_constraint_term_t, term, constraint->terms) {
        GString *features = g_string_new(term->features->pdata[0]);
        for (guint i = 1; i < term->features->len; i++)
            g_string_append(g_string_append_c(features, term->ops->str[i]),
                            term->features->pdata[i]);
        term_t copy = {term->op, g_string_free(features, false), term->count, term->bracketed};
        g_array_append_val(terms, copy);
    }
    return terms;
}

static char *format_terms(const GArray *terms)
{
    GString *text = g_string_new(NULL);
    for (guint i = 0; i < terms->len; i++) {
        const term_t *term = get_term(terms, i);
        if (i)
            g_string_append_c(text, term->op);
        if (term->bracketed && !(i && term[-1].bracketed))
            g_string_append_c(text, '[');
        g_string_append_printf(text, strpbrk(term->features, "&|") ? "(%s)" : "%s", term->features);
        if (term->count)
            g_string_append_printf(text, "*%" PRId64, term->count);
        if (term->bracketed && !(i + 1 < terms->len && term[1].bracketed))
            g_string_append_c(text, ']');
    }
    return g_string_free(text, false);
}

/* Returns the suffix that restricts a counted term that contains '|'. GROUP itself cannot be added
 * to such a term, because parentheses cannot nest. */
static const char *get_alternatives_suffix(const char *group)
{
    return g_str_equal(group, NM_ON_DEMAND_FEATURE SITE_SUFFIX) ? NO_SPOT_SUFFIX
                                                                : "&" NM_SITE_FEATURE;
}

static void restrict_term(term_t *term, const char *group)
{
    g_autofree char *features = term->features;
    term->features = strchr(features, '|')
                         ? g_strconcat(features, get_alternatives_suffix(group), NULL)
                         : g_strconcat(group, "&", features, NULL);
}

static void restore_term(term_t *term, const char *group)
{
    size_t length = strlen(group);
    if (g_str_has_prefix(term->features, group) && term->features[length] == '&' &&
        !strchr(term->features + length, '|'))
        nm_string_replace_value(&term->features, term->features + length + 1);
    else
        remove_suffix(term->features, get_alternatives_suffix(group));
}

typedef struct {
    guint counted_count;
    guint bracketed_count;
    guint first_counted_index;
    bool has_irregular_brackets; /* a bracketed term has no count, or follows a '|' */
} term_statistics_t;

static term_statistics_t count_terms(const GArray *terms)
{
    term_statistics_t statistics = {};
    for (guint i = 0; i < terms->len; i++) {
        const term_t *term = get_term(terms, i);
        if (term->count && !statistics.counted_count++)
            statistics.first_counted_index = i;
        statistics.has_irregular_brackets |=
            term->bracketed && (!term->count || (statistics.bracketed_count && term->op == '|'));
        statistics.bracketed_count += term->bracketed;
    }
    return statistics;
}

static char *join_terms(const char *group, const GArray *terms, bool is_group_first)
{
    g_autofree char *text = format_terms(terms);
    return is_group_first ? g_strdup_printf("(%s)&%s", group, text)
                          : g_strdup_printf("%s&(%s)", text, group);
}

/* Restricts TERMS, whose only counted term is at INDEX, to GROUP by expanding that term to two
 * bracketed terms. If the term's count is 1 and MIN_NODES is at most 1, removes the count instead,
 * and returns NULL if TERMS has other terms. */
static char *restrict_single_count(GArray *terms, guint index, const char *group, int64_t min_nodes)
{
    term_t *term = get_term(terms, index);
    bool has_other_nodes = min_nodes > term->count;
    if (!has_other_nodes && term->count == 1) {
        *term = (term_t){'&', term->features, 0, false};
        return terms->len == 1 ? join_terms(group, terms, true) : NULL;
    }
    restrict_term(term, group);
    term->bracketed = true;
    term->count -= !has_other_nodes;
    term_t added = {'&', g_strdup(has_other_nodes ? group : term->features), 1, true};
    g_array_insert_val(terms, index + 1, added);
    return join_terms(group, terms, !has_other_nodes);
}

static char *restrict_counted_constraint(const char *constraint, const char *group,
                                         int64_t min_nodes)
{
    g_autoptr(GArray) terms = parse_terms(constraint);
    if (!terms)
        return NULL;
    term_statistics_t statistics = count_terms(terms);
    if (statistics.has_irregular_brackets)
        return NULL;
    if (statistics.bracketed_count > 1) {
        for (guint i = 0; i < terms->len; i++)
            if (get_term(terms, i)->count)
                restrict_term(get_term(terms, i), group);
        return join_terms(group, terms, false);
    }
    if (!statistics.bracketed_count && terms->len > 1)
        return g_strdup_printf("%s&[(%s)|(%s)]", constraint, group, group);
    return statistics.counted_count == 1
               ? restrict_single_count(terms, statistics.first_counted_index, group, min_nodes)
               : NULL;
}

char *nm_constraint_add_restriction(const char *constraint, const nm_job_restriction_t *restriction,
                                    int64_t min_nodes)
{
    constraint = constraint ?: "";
    if (!nm_job_restriction_is_set(restriction))
        return g_strdup(constraint);
    g_autofree char *group = format_group(restriction);
    if (!strchr(constraint, '*'))
        return g_strconcat(constraint, *constraint ? "&(" : "(", group, ")", NULL);
    char *text = restrict_counted_constraint(constraint, group, min_nodes);
    /* nm_constraint_split_restriction cannot parse more than NM_CONSTRAINT_MAX_BYTES. */
    if (text && strlen(text) > NM_CONSTRAINT_MAX_BYTES)
        g_clear_pointer(&text, g_free);
    return text;
}

/* Returns TEXT with GROUP removed from its terms and the original node counts restored, which
 * reverses restrict_counted_constraint. Returns NULL if TEXT is malformed. */
static char *restore_counts(const char *text, const char *group, bool is_group_first)
{
    g_autoptr(GArray) terms = parse_terms(text);
    if (!terms)
        return NULL;
    term_statistics_t statistics = count_terms(terms);
    guint index = statistics.first_counted_index;
    if (!statistics.counted_count) {
        get_term(terms, 0)->count = 1;
        return format_terms(terms);
    }
    if (statistics.counted_count == 2 && index + 1 < terms->len &&
        (is_group_first || g_str_equal(get_term(terms, index + 1)->features, group))) {
        g_array_remove_index(terms, index + 1);
        get_term(terms, index)->count += is_group_first;
        get_term(terms, index)->bracketed = terms->len > 1;
    }
    for (guint i = 0; i < terms->len; i++)
        if (get_term(terms, i)->count)
            restore_term(get_term(terms, i), group);
    return format_terms(terms);
}

/* Parses the group that starts after the parenthesis at OPENING in TEXT. Fills SPLIT only if adding
 * the restriction to the recovered constraint reproduces TEXT, so that a similar group that Slurm
 * would not enforce is not parsed as a restriction. */
static bool try_split_constraint(const char *text, const char *opening, bool is_group_first,
                                 nm_split_constraint_t *split)
{
    const char *closing = opening ? strchr(opening, ')') : NULL;
    if (!closing || (is_group_first && closing[1] != '&'))
        return false;
    g_autofree char *group = g_strndup(opening + 1, closing - opening - 1);
    g_auto(nm_split_constraint_t) candidate = {.restriction = parse_group(group)};
    if (!nm_job_restriction_is_set(&candidate.restriction))
        return false;

    g_autofree char *rest =
        is_group_first ? g_strdup(closing + 2) : g_strndup(text, MAX(opening - text - 1, 0));
    g_autofree char *bracket_start = g_strdup_printf("&[(%s)", group);
    bool is_verbatim =
        !is_group_first && (!strchr(rest, '*') || remove_suffix(rest, bracket_start));
    candidate.constraint =
        is_verbatim ? g_strdup(rest) : restore_counts(rest, group, is_group_first);
    g_autofree char *expected = nm_constraint_add_restriction(
        candidate.constraint, &candidate.restriction, is_group_first ? 0 : INT64_MAX);
    if (g_strcmp0(expected, text) != 0)
        return false;
    if (!*rest)
        g_clear_pointer(&candidate.constraint, g_free);
    *split = candidate;
    candidate = (nm_split_constraint_t){};
    return true;
}

nm_split_constraint_t nm_constraint_split_restriction(const char *text)
{
    nm_split_constraint_t split = {};
    if (!text || !*text)
        return split;
    if (!strstr(text, NM_SITE_FEATURE ")") ||
        !(try_split_constraint(text, strrchr(text, '('), false, &split) ||
          try_split_constraint(text, *text == '(' ? text : NULL, true, &split)))
        split.constraint = g_strdup(text);
    return split;
}

void nm_split_constraint_clear(nm_split_constraint_t *split)
{
    g_free(split->constraint);
    g_free((char *)split->restriction.sizes);
}
