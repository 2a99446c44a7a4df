#include "shared/resources/constraint.h"

#include <string.h>

static void term_free(void *value)
{
    nm_constraint_term_t *term = value;
    g_ptr_array_unref(term->features);
    g_string_free(term->ops, true);
    g_free(term);
}

void nm_constraint_free(nm_constraint_t *constraint)
{
    if (!constraint)
        return;
    g_ptr_array_unref(constraint->terms);
    g_free(constraint);
}

static bool accept_char(const char **cursor, char expected)
{
    if (**cursor != expected)
        return false;
    ++*cursor;
    return true;
}

/* Returns '&' or '|', or '\0' if *CURSOR is not an operator. Slurm treats a comma as '&'. */
static char accept_operator(const char **cursor)
{
    if (accept_char(cursor, '|'))
        return '|';
    return accept_char(cursor, '&') || accept_char(cursor, ',') ? '&' : '\0';
}

static bool parse_term(const char **cursor, nm_constraint_term_t *term)
{
    bool has_parentheses = accept_char(cursor, '(');
    for (char op = '&'; op; op = has_parentheses ? accept_operator(cursor) : '\0') {
        size_t length = strcspn(*cursor, "&|,*()[]");
        if (!length)
            return false;
        g_ptr_array_add(term->features, g_strndup(*cursor, length));
        g_string_append_c(term->ops, op);
        *cursor += length;
    }
    if (has_parentheses && !accept_char(cursor, ')'))
        return false;
    if (!accept_char(cursor, '*'))
        return true;
    guint64 count = g_ascii_isdigit(**cursor) ? g_ascii_strtoull(*cursor, (char **)cursor, 10) : 0;
    term->count = (int64_t)count;
    return count > 0 && count <= G_MAXUINT16;
}

nm_constraint_t *nm_constraint_parse_expression(const char *text)
{
    g_autoptr(nm_constraint_t) constraint = g_new0(nm_constraint_t, 1);
    constraint->terms = g_ptr_array_new_with_free_func(term_free);
    if (!text)
        return g_steal_pointer(&constraint);
    if (strlen(text) > NM_CONSTRAINT_MAX_BYTES)
        return NULL;

    bool in_brackets = false, had_brackets = false;
    for (char op = '&'; op; op = accept_operator(&text)) {
        constraint->is_matching_or |= in_brackets && op == '|';
        if (!had_brackets && accept_char(&text, '['))
            in_brackets = had_brackets = true;
        nm_constraint_term_t *term = g_new(nm_constraint_term_t, 1);
        *term = (nm_constraint_term_t){op, g_ptr_array_new_with_free_func(g_free),
                                       g_string_new(NULL), 0, in_brackets};
        g_ptr_array_add(constraint->terms, term);
        if (!parse_term(&text, term))
            return NULL;
        if (in_brackets && accept_char(&text, ']'))
            in_brackets = false;
    }
    return *text || in_brackets ? NULL : g_steal_pointer(&constraint);
}

static bool apply_operator(bool left, char op, bool right)
{
    return op == '&' ? left && right : left || right;
}

bool nm_constraint_term_matches_features(const nm_constraint_term_t *term, GHashTable *features)
{
    bool result = true;
    for (guint i = 0; i < term->features->len; i++)
        result = apply_operator(result, term->ops->str[i],
                                g_hash_table_contains(features, term->features->pdata[i]));
    return result;
}

bool nm_constraint_allows_features(const nm_constraint_t *constraint, GHashTable *features)
{
    nm_constraint_term_t **terms = (nm_constraint_term_t **)constraint->terms->pdata;
    bool result = true;
    for (guint i = 0; i < constraint->terms->len; i++) {
        char op = terms[i]->op;
        /* A counted term outside brackets does not constrain the job's other nodes. */
        bool operand = (terms[i]->count && !terms[i]->bracketed) ||
                       nm_constraint_term_matches_features(terms[i], features);
        while (terms[i]->bracketed && i + 1 < constraint->terms->len && terms[i + 1]->bracketed)
            operand |= nm_constraint_term_matches_features(terms[++i], features);
        result = apply_operator(result, op, operand);
    }
    return result;
}
