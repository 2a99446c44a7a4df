#include "helper/base/suggestion.h"

#include "shared/base/containers.h"

#include <string.h>

constexpr int MAX_LENGTH = 40;
constexpr int NO_MATCH_DISTANCE = 2 * MAX_LENGTH;
/* Added to the distance if only the parts after the last '.' match. */
constexpr int OTHER_GROUP_PENALTY = 10;

/* Returns the minimum number of insertions, deletions, substitutions and adjacent transpositions
 * that transform A into B. */
static int compute_edit_distance(const char *a, const char *b)
{
    int a_length = strlen(a);
    int b_length = strlen(b);
    if (a_length > MAX_LENGTH || b_length > MAX_LENGTH)
        return NO_MATCH_DISTANCE;
    int edits[MAX_LENGTH + 1][MAX_LENGTH + 1];
    for (int i = 0; i <= a_length; i++) {
        for (int j = 0; j <= b_length; j++) {
            if (!i || !j) {
                edits[i][j] = i + j;
                continue;
            }
            bool differ = g_ascii_tolower(a[i - 1]) != g_ascii_tolower(b[j - 1]);
            int best = MIN(MIN(edits[i - 1][j], edits[i][j - 1]) + 1, edits[i - 1][j - 1] + differ);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = MIN(best, edits[i - 2][j - 2] + 1);
            edits[i][j] = best;
        }
    }
    return edits[a_length][b_length];
}

bool nm_suggestion_is_misspelling(const char *input, const char *candidate)
{
    return compute_edit_distance(input, candidate) <= (strlen(candidate) < 6 ? 1 : 2);
}

static const char *get_last_component(const char *path)
{
    const char *dot = strrchr(path, '.');
    return dot ? dot + 1 : path;
}

/* Returns the edit distance if INPUT is a misspelling of CANDIDATE, that distance plus 2 if one
 * contains the other ("instance_type" and "type"), and otherwise NO_MATCH_DISTANCE. */
static int compute_match_distance(const char *input, const char *candidate)
{
    if (nm_suggestion_is_misspelling(input, candidate))
        return compute_edit_distance(input, candidate);
    bool is_substring = strlen(input) > 2 && (strstr(input, candidate) || strstr(candidate, input));
    return is_substring ? compute_edit_distance(input, candidate) + 2 : NO_MATCH_DISTANCE;
}

char *nm_suggestion_format_message(const char *input, const GPtrArray *candidates)
{
    const char *best = NULL;
    int min_distance = NO_MATCH_DISTANCE;
    GString *suggestion = g_string_new("choose from");
    NM_EACH (const char, candidate, candidates) {
        int distance =
            MIN(compute_match_distance(input, candidate),
                compute_match_distance(get_last_component(input), get_last_component(candidate)) +
                    OTHER_GROUP_PENALTY);
        if (distance < min_distance) {
            min_distance = distance;
            best = candidate;
        }
        g_string_append_printf(suggestion, "%s %s", candidate == candidates->pdata[0] ? "" : ",",
                               candidate);
    }
    if (best)
        g_string_printf(suggestion, "did you mean '%s'?", best);
    return g_string_free(suggestion, false);
}
