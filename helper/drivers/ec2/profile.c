#include "helper/drivers/ec2/profile.h"

#include <ini.h>
#include <sys/stat.h>

#include "shared/base/containers.h"
#include "shared/base/error.h"

/* A regular expression for the '[' that starts a section header, after an optional UTF-8 byte order
 * mark and whitespace. */
#define HEADER_START "^(\xEF\xBB\xBF)?\\s*\\["

typedef struct {
    nm_aws_profile_t *profile;
    char **next_line;
    const char *header_pattern; /* matches the header of the requested section */
    bool is_in_section;
    bool has_secret;
} profile_parser_t;

void nm_aws_profile_clear(nm_aws_profile_t *profile)
{
    g_free(profile->access_key);
    g_free(profile->secret_key);
    g_free(profile->session_token);
    g_free(profile->credential_process);
}

/* An ini_reader that also updates is_in_section. The section name that inih reports could select
 * another profile's keys: inih truncates it to 49 bytes, and keeps the previous name after a
 * malformed header. */
static char *read_line(char *buffer, int buffer_size, void *data)
{
    profile_parser_t *parser = data;
    if (!*parser->next_line)
        return NULL;
    g_strlcpy(buffer, *parser->next_line++, buffer_size);
    if (g_regex_match_simple(HEADER_START, buffer, G_REGEX_RAW, 0))
        parser->is_in_section =
            g_regex_match_simple(parser->header_pattern, buffer, G_REGEX_RAW, 0);
    return buffer;
}

static int on_setting(void *data, [[maybe_unused]] const char *section, const char *name,
                      const char *raw_value)
{
    profile_parser_t *parser = data;
    if (!parser->is_in_section)
        return true;
    nm_aws_profile_t *profile = parser->profile;
    g_autofree char *key = g_ascii_strdown(name, -1);
    const char *value = *raw_value ? raw_value : NULL;
    if (g_str_equal(key, "aws_access_key_id")) {
        nm_string_replace_value(&profile->access_key, value);
    } else if (g_str_equal(key, "aws_secret_access_key")) {
        nm_string_replace_value(&profile->secret_key, value);
        parser->has_secret = true;
    } else if (g_str_equal(key, "aws_session_token")) {
        nm_string_replace_value(&profile->session_token, value);
    } else if (g_str_equal(key, "credential_process")) {
        nm_string_replace_value(&profile->credential_process, value);
    } else if (g_str_equal(key, "role_arn") || g_str_equal(key, "sso_role_name")) {
        profile->assumes_role = true;
    }
    return true;
}

/* Copies the settings of section NAME in TEXT to PROFILE. Returns true if that section sets
 * aws_secret_access_key. */
static bool parse_profile(nm_aws_profile_t *profile, const char *text, const char *name)
{
    /* A session token exceeds inih's default line limit of 200 bytes, so the line buffer is sized
     * for all of TEXT plus the 3 bytes that inih reserves. */
    ini_use_stack = false;
    ini_max_line = ini_initial_alloc = MIN(strlen(text) + 3, INT_MAX);
    /* Parse an indented line as a setting, not as a continuation line. Disable inline comments,
     * because a credential_process command may contain " ;". */
    ini_allow_multiline = false;
    ini_allow_inline_comments = false;

    g_autofree char *escaped_name = g_regex_escape_string(name, -1);
    g_autofree char *header_pattern =
        g_strdup_printf(HEADER_START "\\s*(profile\\s+)?%s\\s*\\]", escaped_name);
    g_auto(GStrv) lines = g_strsplit(text, "\n", 0);
    profile_parser_t parser = {
        .profile = profile, .next_line = lines, .header_pattern = header_pattern};
    ini_parse_stream(read_line, &parser, on_setting, &parser);
    return parser.has_secret;
}

bool nm_aws_profile_merge_file(nm_aws_profile_t *profile, const char *path, const char *name,
                               GError **error)
{
    g_autofree char *text = NULL;
    g_autoptr(GError) read_error = NULL;
    if (!g_file_get_contents(path, &text, NULL, &read_error)) {
        if (read_error->code == G_FILE_ERROR_NOENT)
            return true;
        g_propagate_error(error, g_steal_pointer(&read_error));
        return false;
    }
    struct stat status;
    if (parse_profile(profile, text, name) && stat(path, &status) == 0 &&
        status.st_mode & S_IROTH) {
        g_set_error(error, NM_ERROR, NM_ERROR_INPUT, "%s is world-readable; run chmod o-r on it",
                    path);
        return false;
    }
    return true;
}
