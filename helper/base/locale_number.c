#include "helper/base/locale_number.h"

#include "helper/base/quantity.h"

#include <string.h>

#define DIGITS "0123456789"

/* Returns STRING without leading and trailing currency symbols and whitespace. */
static char *strip_currency_symbols(const char *string)
{
    const char *end = string + strlen(string);
    for (; string < end; string = g_utf8_next_char(string)) {
        gunichar character = g_utf8_get_char(string);
        if (!g_unichar_isspace(character) && g_unichar_type(character) != G_UNICODE_CURRENCY_SYMBOL)
            break;
    }
    for (; string < end; end = g_utf8_prev_char(end)) {
        gunichar character = g_utf8_get_char(g_utf8_prev_char(end));
        if (!g_unichar_isspace(character) && g_unichar_type(character) != G_UNICODE_CURRENCY_SYMBOL)
            break;
    }
    return g_strndup(string, end - string);
}

char nm_locale_detect_decimal_mark(const char *string)
{
    const char *first_mark = strpbrk(string, ".,");
    if (!first_mark)
        return 0;
    const char *last_mark = first_mark;
    for (const char *character = first_mark; character; character = strpbrk(character + 1, ".,"))
        last_mark = character;
    if (first_mark != last_mark)
        return *first_mark != *last_mark ? *last_mark : (*last_mark == ',' ? '.' : ',');
    const char *digits = string + strcspn(string, DIGITS);
    bool may_separate_thousands = digits < first_mark && first_mark - digits <= 3 &&
                                  *digits != '0' && strspn(first_mark + 1, DIGITS) == 3;
    return may_separate_thousands ? 0 : *first_mark;
}

/* Removes thousands separators and replaces DECIMAL_MARK with '.'. Returns NULL if a separator is
 * at an invalid position. */
static char *normalize_separators(const char *string, char decimal_mark)
{
    GString *normalized = g_string_new(NULL);
    size_t digit_count = 0;
    bool in_integer_part = *string != '0';
    for (; *string; string = g_utf8_next_char(string)) {
        gunichar character = g_utf8_get_char(string);
        bool is_separator = character == (decimal_mark == ',' ? '.' : ',') || character == '\'' ||
                            g_unichar_isspace(character);
        if (character == (gunichar)decimal_mark) {
            in_integer_part = false;
            g_string_append_c(normalized, '.');
        } else if (!is_separator) {
            g_string_append_unichar(normalized, character);
        } else if (!in_integer_part || !digit_count || digit_count > 3 ||
                   strspn(g_utf8_next_char(string), DIGITS) != 3) {
            g_string_free(normalized, true);
            return NULL;
        }
        digit_count = g_ascii_isdigit(*string) ? digit_count + 1 : 0;
    }
    return g_string_free(normalized, false);
}

bool nm_locale_parse_number(const char *string, char decimal_mark, double *number, GError **error)
{
    if (!string[strspn(string, decimal_mark == '.' ? DIGITS "." : DIGITS)])
        return nm_quantity_parse_real(string, number, error);
    g_autofree char *stripped = strip_currency_symbols(string);
    if (!decimal_mark && nm_regex_is_full_match("\\d+[.,]\\d+", stripped))
        return nm_quantity_set_input_error(
            error,
            "'%s' has an ambiguous decimal or thousands separator, and no other number in the file "
            "determines the decimal mark; remove the separator or change the number of decimals",
            string);
    g_autofree char *normalized = normalize_separators(stripped, decimal_mark ? decimal_mark : '.');
    if (normalized && nm_quantity_parse_real(normalized, number, NULL))
        return true;
    if (!normalized && nm_regex_is_full_match("[\\d.,]+", stripped))
        return nm_quantity_set_input_error(
            error, "'%s' does not match the file's decimal mark '%c'", string, decimal_mark);
    return nm_quantity_parse_real(string, number, error);
}
