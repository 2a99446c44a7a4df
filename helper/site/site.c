#include "helper/site/site.h"

#include "helper/base/files.h"
#include "helper/base/quantity.h"
#include "helper/site/scontrol.h"

#include <glob.h>
#include <string.h>

constexpr int MAX_FILE_KIB = 16384;
constexpr int MAX_FILE_COUNT = 1000;
constexpr int MAX_INCLUDE_DEPTH = 16;
/* A hostlist longer than this is passed to scontrol immediately, so that it stays below the
 * kernel's maximum length of one command-line argument. */
constexpr int MAX_HOSTLIST_BYTES = 50000;

// clang-format off
NM_DEFINE_SCHEMA(statement, "statement",
    NM_FIELD(statement, STRING, key, "key"),
    NM_FIELD(statement, STRING, value, "value"),
    NM_FIELD(statement, STRING, location, "place"),
    NM_FIELD(statement, STRV, fields, "fields"),
    NM_FIELD(statement, STRV, defaults, "defaults"));

NM_DEFINE_SCHEMA(site, "site",
    NM_FIELD(site, STRING, path, "path"),
    NM_FIELD(site, LIST, statements, "statements", .detail = &nm_statement_schema),
    NM_FIELD(site, INT, version, "version"),
    NM_FIELD(site, STRING, plugin_dirs, "plugin_dirs"),
    NM_FIELD(site, INT, static_node_count, "own_nodes"));
// clang-format on

typedef struct {
    nm_site_t *site;
    GRegex *pair_regex;
    GPtrArray *partition_defaults; /* KEY=VALUE fields of the PartitionName=DEFAULT lines */
    GPtrArray *node_defaults;      /* KEY=VALUE fields of the NodeName=DEFAULT lines */
    int file_count;
    int depth;
} reader_t;

static bool is_equal_ignoring_case(const char *a, const char *b)
{
    return g_ascii_strcasecmp(a, b) == 0;
}

static bool is_definition_key(const char *key)
{
    return is_equal_ignoring_case(key, "NodeName") || is_equal_ignoring_case(key, "NodeSet") ||
           is_equal_ignoring_case(key, "PartitionName") ||
           is_equal_ignoring_case(key, "DownNodes") || is_equal_ignoring_case(key, "FrontendName");
}

/* Returns the fields that DEFAULT lines have set for definitions with KEY, or NULL if KEY is
 * neither PartitionName nor NodeName. */
static GPtrArray *get_defaults(const reader_t *reader, const char *key)
{
    return is_equal_ignoring_case(key, "PartitionName") ? reader->partition_defaults
           : is_equal_ignoring_case(key, "NodeName")    ? reader->node_defaults
                                                        : NULL;
}

static nm_statement_t *add_statement(reader_t *reader, const char *key, const char *value,
                                     const char *location)
{
    nm_statement_t *statement = nm_statement_new();
    statement->key = g_strdup(key);
    statement->value = g_strdup(value);
    statement->location = g_strdup(location);
    if (get_defaults(reader, key)) {
        g_autoptr(GStrvBuilder) defaults = g_strv_builder_new();
        NM_EACH (const char, field, get_defaults(reader, key))
            g_strv_builder_add(defaults, field);
        g_strfreev(statement->defaults);
        statement->defaults = g_strv_builder_end(defaults);
    }
    g_ptr_array_add(reader->site->statements, statement);
    return statement;
}

/* Adds each KEY=VALUE pair in LINE as a statement, up to the first pair whose key satisfies
 * is_definition_key. The remaining pairs become the `fields` of that statement. */
static void read_key_value_pairs(reader_t *reader, const char *line, const char *location)
{
    nm_statement_t *statement = NULL;
    g_autoptr(GStrvBuilder) fields = g_strv_builder_new();
    g_autoptr(GMatchInfo) match = NULL;
    for (g_regex_match(reader->pair_regex, line, 0, &match); g_match_info_matches(match);
         g_match_info_next(match, NULL)) {
        g_autofree char *key = g_match_info_fetch(match, 1);
        g_autofree char *value = g_match_info_fetch(match, 2);
        if (!statement || !is_definition_key(statement->key)) {
            statement = add_statement(reader, key, value, location);
            continue;
        }
        g_autofree char *field = g_strconcat(key, "=", value, NULL);
        if (get_defaults(reader, statement->key) &&
            is_equal_ignoring_case(statement->value, "DEFAULT"))
            g_ptr_array_add(get_defaults(reader, statement->key), g_steal_pointer(&field));
        else
            g_strv_builder_add(fields, field);
    }
    if (statement) {
        g_strfreev(statement->fields);
        statement->fields = g_strv_builder_end(fields);
    }
}

static bool read_file(reader_t *reader, const char *path, GError **error);

static bool read_included_files(reader_t *reader, const char *pattern, GError **error)
{
    g_autofree char *cluster =
        g_ascii_strdown(nm_site_get_setting(reader->site, "ClusterName") ?: "", -1);
    g_auto(GStrv) parts = g_strsplit(pattern, "%c", -1);
    g_autofree char *name = g_strjoinv(cluster, parts);
    g_autofree char *path = nm_file_resolve_path(reader->site->path, name);
    glob_t found = {};
    glob(path, GLOB_NOMAGIC, NULL, &found);
    bool succeeded = true;
    reader->depth++;
    for (size_t i = 0; succeeded && i < found.gl_pathc; i++)
        succeeded = read_file(reader, found.gl_pathv[i], error);
    reader->depth--;
    globfree(&found);
    return succeeded;
}

/* Appends LINE, without its comment, to LOGICAL_LINE. Returns true if LINE ends with a continuation
 * backslash. */
static bool append_line(GString *logical_line, char *line)
{
    for (char *cursor = line; *cursor; cursor++) {
        if (*cursor == '#' && (cursor == line || cursor[-1] != '\\')) {
            *cursor = '\0';
            break;
        }
    }
    bool continues = g_str_has_suffix(g_strchomp(line), "\\");
    g_string_append_len(logical_line, line, strlen(line) - continues);
    return continues;
}

static bool read_file(reader_t *reader, const char *path, GError **error)
{
    if (reader->depth > MAX_INCLUDE_DEPTH || ++reader->file_count > MAX_FILE_COUNT)
        return nm_quantity_set_input_error(
            error, "%s: too many files are included; does it include itself?", path);
    g_autoptr(GBytes) contents = nm_file_read_contents(path, MAX_FILE_KIB, error);
    g_autofree char *source = contents ? nm_file_decode_utf8(path, contents, error) : NULL;
    if (!source)
        return false;
    g_auto(GStrv) lines = g_strsplit(source, "\n", -1);
    for (char **line = lines; *line; line++) {
        g_autofree char *location = g_strdup_printf("%s:%td", path, line - lines + 1);
        g_autoptr(GString) logical_line = g_string_new(NULL);
        while (append_line(logical_line, *line) && line[1])
            line++;
        g_autofree char *include_pattern =
            nm_regex_extract_group(logical_line->str, "(?i)^\\s*include\\s+(\\S+)");
        if (!include_pattern)
            read_key_value_pairs(reader, logical_line->str, location);
        else if (!read_included_files(reader, include_pattern, error))
            return false;
    }
    return true;
}

static bool count_hostlist_nodes(nm_site_t *site, GString *hostlist, GError **error)
{
    g_autofree char *names = nm_scontrol_run_command("show", "hostnames", hostlist->str, error);
    for (const char *end = names; end && (end = strchr(end, '\n')); end++)
        site->static_node_count++;
    g_string_truncate(hostlist, 0);
    return names;
}

static bool count_static_nodes(nm_site_t *site, GError **error)
{
    g_autoptr(GString) hostlist = g_string_new(NULL);
    NM_EACH (const nm_statement_t, statement, site->statements) {
        if (nm_statement_has_key(statement, "NodeName"))
            g_string_append_printf(hostlist, "%s%s", hostlist->len ? "," : "", statement->value);
        if (hostlist->len > MAX_HOSTLIST_BYTES && !count_hostlist_nodes(site, hostlist, error))
            return false;
    }
    return !hostlist->len || count_hostlist_nodes(site, hostlist, error);
}

nm_site_t *nm_site_read_slurm_conf(GError **error)
{
    g_autoptr(nm_site_t) site = nm_site_new();
    site->path = g_strdup(g_getenv("SLURM_CONF") ?: "/etc/slurm/slurm.conf");
    g_autoptr(GRegex) pair_regex = g_regex_new("([\\w.]+)\\s*=\\s*(\"[^\"]*\"|\\S*)", 0, 0, NULL);
    g_autoptr(GPtrArray) partition_defaults = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) node_defaults = g_ptr_array_new_with_free_func(g_free);
    reader_t reader = {.site = site,
                       .pair_regex = pair_regex,
                       .partition_defaults = partition_defaults,
                       .node_defaults = node_defaults};
    bool succeeded = read_file(&reader, site->path, error);

    g_autofree char *version =
        succeeded ? nm_scontrol_run_command("--version", NULL, NULL, error) : NULL;
    if (!version || !count_static_nodes(site, error))
        return NULL;
    site->version = nm_scontrol_parse_slurm_version(version);
    site->plugin_dirs =
        g_strdup(nm_site_get_setting(site, "PluginDir")) ?: nm_scontrol_find_plugin_dir(error);
    return site->plugin_dirs ? g_steal_pointer(&site) : NULL;
}

const nm_statement_t *nm_site_find_statement(const nm_site_t *site, const char *key,
                                             const char *name)
{
    const nm_statement_t *found = NULL;
    NM_EACH (const nm_statement_t, statement, site->statements)
        if (is_equal_ignoring_case(statement->key, key) &&
            (!name || g_str_equal(statement->value, name)))
            found = statement;
    return found;
}

static const char *strip_quotes(const char *value)
{
    if (*value != '"')
        return value;
    g_autofree char *unquoted = g_strndup(value + 1, strcspn(value + 1, "\""));
    return g_intern_string(unquoted);
}

const char *nm_site_get_setting(const nm_site_t *site, const char *key)
{
    const nm_statement_t *statement = nm_site_find_statement(site, key, NULL);
    return statement ? strip_quotes(statement->value) : NULL;
}

static const char *find_field(char *const *fields, const char *key)
{
    const char *found = NULL;
    for (size_t length = strlen(key); *fields; fields++)
        if (g_ascii_strncasecmp(*fields, key, length) == 0 && (*fields)[length] == '=')
            found = strip_quotes(*fields + length + 1);
    return found;
}

const char *nm_statement_get_field(const nm_statement_t *statement, const char *key)
{
    return find_field(statement->fields, key) ?: find_field(statement->defaults, key);
}

void nm_statement_set_field(nm_statement_t *statement, const char *key, const char *value)
{
    g_autofree char *field = g_strconcat(key, "=", value, NULL);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    bool is_replaced = false;
    for (char **existing = statement->fields; *existing; existing++) {
        bool is_match = !is_replaced && g_ascii_strncasecmp(*existing, field, strlen(key) + 1) == 0;
        g_strv_builder_add(builder, is_match ? field : *existing);
        is_replaced |= is_match;
    }
    if (!is_replaced)
        g_strv_builder_add(builder, field);
    g_strfreev(statement->fields);
    statement->fields = g_strv_builder_end(builder);
}

bool nm_statement_has_key(const nm_statement_t *statement, const char *key)
{
    return is_equal_ignoring_case(statement->key, key) &&
           !is_equal_ignoring_case(statement->value, "DEFAULT");
}

const char *nm_site_get_slurm_user(const nm_site_t *site)
{
    return nm_site_get_setting(site, "SlurmUser") ?: "root";
}
