#include "shared/resources/admin_comment.h"

#include <glib.h>
#include <string.h>

#define PREFIX "{nodemgr: "

/* Returns the start of nodemgr's section in ADMIN_COMMENT and sets *END to the section's closing
 * brace. Returns NULL if there is no such section. */
static const char *find_nodemgr_section(const char *admin_comment, const char **end)
{
    const char *start = admin_comment ? strstr(admin_comment, PREFIX) : NULL;
    *end = start ? strchr(start, '}') : NULL;
    return *end ? start : NULL;
}

char *nm_admin_comment_get_text(const char *admin_comment)
{
    const char *end, *start = find_nodemgr_section(admin_comment, &end);
    return start ? g_strndup(start + strlen(PREFIX), end - start - strlen(PREFIX)) : NULL;
}

char *nm_admin_comment_replace_text(const char *admin_comment, const char *text)
{
    GString *result = g_string_new(admin_comment);
    const char *end, *start = find_nodemgr_section(admin_comment, &end);
    if (start) {
        start -= start > admin_comment && start[-1] == ' ';
        g_string_erase(result, start - admin_comment, end + 1 - start);
    }
    if (text) {
        g_string_append(result, result->len ? " " PREFIX : PREFIX);
        for (; *text; text++)
            g_string_append_c(result, g_ascii_iscntrl(*text) || *text == '}' ? '?' : *text);
        g_string_append_c(result, '}');
    }
    return g_string_free(result, false);
}
