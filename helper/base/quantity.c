#include "helper/base/quantity.h"

#include "helper/base/suggestion.h"
#include "shared/resources/tres.h"

#include <math.h>
#include <string.h>

constexpr int DAY_S = 86400;
constexpr double MAX_SECONDS = 3650.0 * DAY_S;
constexpr double MAX_MIB = 0x1p40;
constexpr double MAX_MONEY = 1e12;

typedef struct {
    const char *name_pattern; /* a regular expression for the unit's names */
    double factor;
} unit_t;

static const unit_t mib_units[] = {
    {"b|bytes?", 0x1p-20}, {"ki?b?", 0x1p-10}, {"mi?b?", 1}, {"gi?b?", 0x1p10},
    {"ti?b?", 0x1p20},     {"pi?b?", 0x1p30},  {},
};

static const unit_t second_units[] = {
    {"ms", 0.001},
    {"s|secs?|seconds?", 1},
    {"m|mins?|minutes?", 60},
    {"h|hrs?|hours?", 3600},
    {"d|days?", DAY_S},
    {"w|weeks?", 7 * DAY_S},
    {},
};

bool nm_quantity_set_input_error(GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_propagate_error(error, g_error_new_valist(NM_ERROR, NM_ERROR_INPUT, format, arguments));
    va_end(arguments);
    return false;
}

bool nm_regex_is_full_match(const char *pattern, const char *string)
{
    g_autofree char *anchored_pattern = g_strdup_printf("\\A(?:%s)\\z", pattern);
    return g_regex_match_simple(anchored_pattern, string, G_REGEX_RAW, 0);
}

/* Parses a decimal number at *STRING and advances past it. strtod alone would also accept "nan" and
 * "0x10". */
static bool consume_number(const char **string, double *number)
{
    char *end;
    *number = g_ascii_strtod(*string, &end);
    size_t length = end - *string;
    if (!length || strspn(*string, "0123456789.eE+-") < length)
        return false;
    *string = end + strspn(end, " ");
    return true;
}

static bool consume_unit(const char **string, const unit_t *units, double *number)
{
    size_t length = 0;
    while (g_ascii_isalpha((*string)[length]))
        length++;
    g_autofree char *unit_name = g_ascii_strdown(*string, length);
    for (; units->name_pattern; units++) {
        if (nm_regex_is_full_match(units->name_pattern, unit_name)) {
            *number *= units->factor;
            *string += length + strspn(*string + length, " ");
            return true;
        }
    }
    return false;
}

static bool check_range(const char *string, double number, double max, GError **error)
{
    if (number < 0)
        return nm_quantity_set_input_error(error, "'%s' is negative", string);
    return number <= max ||
           nm_quantity_set_input_error(error, "'%s' exceeds the supported maximum", string);
}

bool nm_quantity_parse_real(const char *string, double *number, GError **error)
{
    const char *cursor = string;
    if (!consume_number(&cursor, number) || *cursor)
        return nm_quantity_set_input_error(
            error, "'%s' is not a number%s", string,
            *cursor == ',' ? "; write decimals with a point, and no separators" : "");
    return check_range(string, *number, 0x1p53, error);
}

bool nm_quantity_parse_count(const char *string, int64_t min, int64_t max, int64_t *count,
                             GError **error)
{
    double number;
    if (!nm_quantity_parse_real(string, &number, error))
        return false;
    if (number != floor(number))
        return nm_quantity_set_input_error(error, "'%s' is not an integer", string);
    if (number < min || number > max)
        return nm_quantity_set_input_error(
            error, "'%s' must be from %" G_GINT64_FORMAT " to %" G_GINT64_FORMAT, string, min, max);
    *count = number;
    return true;
}

bool nm_quantity_parse_money(const char *string, nm_money_t *money, GError **error)
{
    double number;
    if (!nm_quantity_parse_real(string + (string[0] == '$'), &number, error) ||
        !check_range(string, number, MAX_MONEY, error))
        return false;
    *money = llround(number * NM_MONEY_UNIT);
    return true;
}

bool nm_quantity_parse_bool(const char *string, bool *value, GError **error)
{
    *value = nm_regex_is_full_match("(?i)true|yes|on|1", string);
    return *value || nm_regex_is_full_match("(?i)false|no|off|0", string) ||
           nm_quantity_set_input_error(error, "'%s' is neither true nor false", string);
}

bool nm_quantity_parse_enum(const char *string, const char *const *names, int *index,
                            GError **error)
{
    g_autoptr(GPtrArray) candidates = g_ptr_array_new();
    for (*index = 0; names[*index]; ++*index) {
        if (g_ascii_strcasecmp(string, names[*index]) == 0)
            return true;
        g_ptr_array_add(candidates, (char *)names[*index]);
    }
    g_autofree char *suggestion = nm_suggestion_format_message(string, candidates);
    return nm_quantity_set_input_error(error, "'%s' is unknown; %s", string, suggestion);
}

bool nm_quantity_parse_mib(const char *string, nm_rounding_t rounding, int64_t *mib, GError **error)
{
    const char *cursor = string;
    double amount;
    bool is_numeric = consume_number(&cursor, &amount);
    if (is_numeric && !*cursor && amount > 0)
        return nm_quantity_set_input_error(error, "'%s' has no unit; write %sGB or %sMB", string,
                                           string, string);
    if (!is_numeric || (*cursor && !consume_unit(&cursor, mib_units, &amount)) || *cursor)
        return nm_quantity_set_input_error(
            error, "'%s' is not an amount such as 512MB, 16GB or 1.5TiB", string);
    if (!check_range(string, amount, MAX_MIB, error))
        return false;
    *mib = rounding == NM_ROUND_UP ? ceil(amount) : floor(amount);
    return true;
}

bool nm_quantity_parse_seconds(const char *string, double *seconds, GError **error)
{
    const char *cursor = string;
    *seconds = 0;
    do {
        bool is_first_term = cursor == string;
        double term;
        bool is_numeric = consume_number(&cursor, &term);
        bool is_unitless = is_numeric && is_first_term && !*cursor;
        if (is_unitless && term > 0)
            return nm_quantity_set_input_error(error, "'%s' has no unit; write %ss or %smin",
                                               string, string, string);
        if (!is_numeric || (!is_unitless && !consume_unit(&cursor, second_units, &term)))
            return nm_quantity_set_input_error(
                error, "'%s' is not a time such as 90s, 5min, 2h or 1d", string);
        if (!check_range(string, term, MAX_SECONDS - *seconds, error))
            return false;
        *seconds += term;
    } while (*cursor);
    return true;
}

bool nm_quantity_parse_timestamp(const char *string, GTimeZone *zone, int64_t *unix_s,
                                 GError **error)
{
    g_autoptr(GString) expanded = g_string_new(string);
    if (nm_regex_is_full_match("\\d{4}-\\d\\d-\\d\\d", string))
        g_string_append(expanded, "T00:00:00");
    else if (nm_regex_is_full_match(".{11}\\d\\d:\\d\\d([Z+-].*)?", string))
        g_string_insert(expanded, strlen("2030-01-31T18:00"), ":00");
    g_autoptr(GDateTime) date_time = g_date_time_new_from_iso8601(expanded->str, zone);
    if (!date_time)
        return nm_quantity_set_input_error(
            error, "'%s' is not a date such as 2030-01-31 or 2030-01-31T18:00Z", string);
    *unix_s = g_date_time_to_unix(date_time);
    return true;
}

static bool validate_token(const char *string, const char *punctuation, GError **error)
{
    bool is_valid = g_ascii_isalnum(string[0]) && strlen(string) <= 63;
    for (const char *c = string; is_valid && *c; c++)
        is_valid = g_ascii_isalnum(*c) || strchr(punctuation, *c);
    return is_valid ||
           nm_quantity_set_input_error(error,
                                       "'%s' is not a valid name: use up to 63 letters, digits "
                                       "and any of %s, and start with a letter or digit",
                                       string, punctuation);
}

bool nm_quantity_validate_name(const char *string, GError **error)
{
    return validate_token(string, "._-", error);
}

bool nm_quantity_validate_feature(const char *string, GError **error)
{
    return validate_token(string, "._-=", error);
}

/* Parses "TYPE:COUNT", in which either part may be omitted, and validates the type name. */
static nm_gres_t *parse_type_and_count(const char *name, const char *string, int64_t max_count,
                                       GError **error)
{
    g_autoptr(nm_gres_t) gres = nm_tres_parse_strict_gres(name, string, max_count, error);
    if (!gres || (gres->type && !nm_quantity_validate_name(gres->type, error)))
        return NULL;
    return g_steal_pointer(&gres);
}

nm_gres_t *nm_quantity_parse_gpus(const char *string, GError **error)
{
    if (g_str_has_prefix(string, "gpu:"))
        string += strlen("gpu:");
    return parse_type_and_count("gpu", string, NM_MAX_NODE_GPUS, error);
}

nm_gres_t *nm_quantity_parse_gres(const char *string, GError **error)
{
    size_t length = strcspn(string, ":");
    g_autofree char *name = g_strndup(string, length);
    if (!nm_quantity_validate_name(name, error))
        return NULL;
    if (nm_regex_is_full_match(
            "(?i)v?cpus?|gpus?|mem|memory|disk|tmp|nodes?|licenses?|billing|energy", name)) {
        nm_quantity_set_input_error(
            error,
            "'%s' is the name of a built-in resource; cpus, memory, disk and gpus "
            "have keys of their own",
            name);
        return NULL;
    }
    g_autoptr(nm_gres_t) gres = parse_type_and_count(
        name, string[length] ? string + length + 1 : "1", NM_MAX_INPUT_COUNT, error);
    if (gres && !gres->count) {
        nm_quantity_set_input_error(error, "'%s' has a count of zero; leave it out", string);
        return NULL;
    }
    return g_steal_pointer(&gres);
}

bool nm_quantity_parse_past_time(const char *string, int64_t *unix_s, GError **error)
{
    g_autoptr(GTimeZone) local_zone = g_time_zone_new_local();
    if (nm_regex_is_full_match("\\d+[-/].*", string))
        return nm_quantity_parse_timestamp(string, local_zone, unix_s, error);
    double ago_s;
    if (!nm_quantity_parse_seconds(string, &ago_s, error))
        return false;
    *unix_s = g_get_real_time() / G_USEC_PER_SEC - (int64_t)ago_s;
    return true;
}
