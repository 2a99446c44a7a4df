#include "helper/base/files.h"
#include "helper/base/value.h"

#include <libconfig.h>
#include <string.h>

/* libconfig treats an unterminated string or comment as the end of the file. To detect that, a
 * setting named SENTINEL_KEY is appended to the input and must appear in the parsed tree. */
#define SENTINEL_KEY "end-of-file"

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(config_t, config_destroy)

static char *format_scalar(const config_setting_t *setting)
{
    char buffer[G_ASCII_DTOSTR_BUF_SIZE];
    switch (config_setting_type(setting)) {
    case CONFIG_TYPE_STRING:
        return g_strdup(config_setting_get_string(setting));
    case CONFIG_TYPE_BOOL:
        return g_strdup(config_setting_get_bool(setting) ? "true" : "false");
    case CONFIG_TYPE_FLOAT:
        return g_strdup(
            g_ascii_formatd(buffer, sizeof buffer, "%.15g", config_setting_get_float(setting)));
    default:
        return g_strdup_printf("%lld", config_setting_get_int64(setting));
    }
}

static nm_value_t *convert_setting(const char *file, const config_setting_t *setting, int depth,
                                   GError **error)
{
    g_autoptr(nm_value_t) value =
        nm_value_new(NM_VALUE_SCALAR, file, MAX(config_setting_source_line(setting), 1));
    value->key = g_strdup(config_setting_name(setting));
    if (!config_setting_is_aggregate(setting)) {
        value->string = format_scalar(setting);
        return g_steal_pointer(&value);
    }
    if (depth >= NM_VALUE_MAX_DEPTH) {
        nm_value_set_error(value, error, "is nested more than %d deep", NM_VALUE_MAX_DEPTH);
        return NULL;
    }
    value->kind = config_setting_is_group(setting) ? NM_VALUE_MAP : NM_VALUE_LIST;
    for (int i = 0; i < config_setting_length(setting); i++) {
        nm_value_t *item =
            convert_setting(file, config_setting_get_elem(setting, i), depth + 1, error);
        if (!item)
            return NULL;
        g_ptr_array_add(value->items, item);
    }
    return g_steal_pointer(&value);
}

/* Rejects @include, because libconfig would read the included file without nm_file_read_config,
 * which checks its permissions and adds it to the cache of watched files. Rejects integers of ten
 * or more digits, because libconfig before 1.7 silently wraps them at 32 bits. */
static bool reject_unsupported_syntax(const char *file, char *const *lines, GError **error)
{
    g_autoptr(GRegex) strings_and_comments =
        g_regex_new("\"(\\\\.|[^\"\\\\])*+\"|#.*|//.*", 0, 0, NULL);
    for (int i = 0; lines[i]; i++) {
        g_autofree char *code =
            g_regex_replace_literal(strings_and_comments, lines[i], -1, 0, "", 0, NULL);
        if (code && nm_regex_is_full_match("\\s*@include.*", code))
            return nm_quantity_set_input_error(error, "%s:%d: @include is not supported", file,
                                               i + 1);
        if (code && nm_regex_is_full_match(".*[=:]\\s*-?\\d{10,}+(?![.Le]).*", code))
            return nm_quantity_set_input_error(
                error, "%s:%d: a number of ten digits or more needs double quotes", file, i + 1);
    }
    return true;
}

static const char *get_syntax_hint(const char *line)
{
    if (strstr(line, "“") || strstr(line, "”") || strchr(line, '\''))
        return "; strings need plain double quotes";
    if (nm_regex_is_full_match("[^\"#]*[=:]\\s*(\\d[\\d.]*\\s*)?(?!true|false)[A-Za-z/][^\"]*",
                               line))
        return "; strings, and numbers with a unit, need double quotes";
    return "";
}

nm_value_t *nm_value_parse_libconfig(const char *file, GBytes *contents, GError **error)
{
    g_autofree char *source = nm_file_decode_utf8(file, contents, error);
    /* Normalize line endings: libconfig does not end a comment at a lone carriage return. */
    for (char *end = source; end && (end = strchr(end, '\r')); end++)
        *end = end[1] == '\n' ? ' ' : '\n';
    g_auto(GStrv) lines = source ? g_strsplit(g_strchomp(source), "\n", 0) : NULL;
    if (!source || !reject_unsupported_syntax(file, lines, error))
        return NULL;

    g_auto(config_t) parsed;
    config_init(&parsed);
    g_autofree char *source_with_sentinel =
        g_strconcat(source, "\n" SENTINEL_KEY " = true;\n", NULL);
    bool valid = config_read_string(&parsed, source_with_sentinel);
    int line = config_error_line(&parsed);
    int last_line = g_strv_length(lines);
    if (!valid && line > 0 && line <= last_line)
        nm_quantity_set_input_error(error, "%s:%d: %s%s", file, line, config_error_text(&parsed),
                                    get_syntax_hint(lines[line - 1]));
    else if (!valid || !config_setting_remove(config_root_setting(&parsed), SENTINEL_KEY))
        nm_quantity_set_input_error(
            error, "%s:%d: the file ends inside a setting, group, quote or comment", file,
            last_line);
    else
        return convert_setting(file, config_root_setting(&parsed), 0, error);
    return NULL;
}
