#include "helper/base/csv_reader.h"

#include "helper/base/files.h"
#include "helper/base/locale_number.h"
#include "helper/base/quantity.h"
#include "helper/base/suggestion.h"

#include <csv.h>
#include <math.h>
#include <string.h>

#define SEPARATORS ",;\t|"
constexpr int MAX_TITLE_LINES = 50;
constexpr int MAX_HEADER_BYTES = 16384;

typedef struct csv_parser csv_parser_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(csv_parser_t, csv_free)

typedef struct {
    nm_csv_t *csv;
    const nm_csv_column_t *columns;
    int column_count;

    char separator;
    GPtrArray *header;
    const char *body; /* the input after the header row */

    GPtrArray *fields; /* the fields of the current row */
    bool row_ended;
} reader_t;

bool nm_csv_set_error(const nm_csv_t *csv, int line, GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *cause = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return nm_quantity_set_input_error(error, "%s:%d: %s", csv->path, line, cause);
}

static const char *find_next_line(const char *string)
{
    string += strcspn(string, "\r\n");
    return string + (string[0] == '\r' && string[1] == '\n' ? 2 : string[0] != '\0');
}

static void on_field(void *string, size_t length, void *data)
{
    reader_t *reader = data;
    g_ptr_array_add(reader->fields, g_strstrip(g_strndup(length ? string : "", length)));
}

static void on_row([[maybe_unused]] int terminator, void *data)
{
    ((reader_t *)data)->row_ended = true;
}

/* Keeps only letters and digits, in lower case: "Memory (MiB)" and "memory_mib" both become
 * "memorymib". */
static char *normalize_name(const char *title)
{
    GString *normalized = g_string_new(NULL);
    for (; *title; title++)
        if (g_ascii_isalnum(*title))
            g_string_append_c(normalized, g_ascii_tolower(*title));
    return g_string_free(normalized, false);
}

static bool is_same_name(const char *title, const char *name)
{
    g_autofree char *normalized_title = normalize_name(title);
    g_autofree char *normalized_name = normalize_name(name);
    return g_str_equal(normalized_title, normalized_name);
}

static int find_column_index(const reader_t *reader, const char *title)
{
    for (int index = 0; index < reader->column_count; index++) {
        const nm_csv_column_t *column = &reader->columns[index];
        if (is_same_name(title, column->name) ||
            (column->alias && is_same_name(title, column->alias)))
            return index;
    }
    return -1;
}

/* Splits LINE at SEPARATOR into reader->fields. Returns the number of fields that match a column
 * name. */
static int score_header(reader_t *reader, const char *line, char separator)
{
    g_auto(csv_parser_t) parser;
    csv_init(&parser, 0);
    csv_set_delim(&parser, separator);
    g_ptr_array_set_size(reader->fields, 0);
    csv_parse(&parser, line, MIN(find_next_line(line) - line, MAX_HEADER_BYTES), on_field, NULL,
              reader);
    csv_fini(&parser, on_field, NULL, reader);
    int score = 0;
    NM_EACH (const char, title, reader->fields)
        score += find_column_index(reader, title) >= 0;
    return score;
}

static bool find_header(reader_t *reader, const char *string, GError **error)
{
    int best_score = 0;
    for (int line = 1; *string && line <= MAX_TITLE_LINES;
         line++, string = find_next_line(string)) {
        for (const char *separator = SEPARATORS; *separator; separator++) {
            int score = score_header(reader, string, *separator);
            if (score <= best_score)
                continue;
            best_score = score;
            reader->separator = *separator;
            reader->csv->header_line = line;
            reader->body = find_next_line(string);
            g_ptr_array_set_size(reader->header, 0);
            NM_EACH (const char, title, reader->fields)
                g_ptr_array_add(reader->header, g_strdup(title));
        }
    }
    if (best_score)
        return true;
    g_autoptr(GString) required_names = g_string_new(NULL);
    for (const nm_csv_column_t *column = reader->columns; column->name; column++)
        if (column->requirement != NM_COLUMN_OPTIONAL)
            g_string_append_printf(required_names, "%s%s", required_names->len ? ", " : "",
                                   column->name);
    return nm_csv_set_error(reader->csv, 1, error, "found no header row with the columns %s",
                            required_names->str);
}

/* Checks a COLUMN that the header lacks. Fails if COLUMN is required, or if the header has a
 * misspelling of its name, so that a misspelled optional column is not silently read as blank. */
static bool check_missing_column(const reader_t *reader, const nm_csv_column_t *column,
                                 GError **error)
{
    const nm_csv_t *csv = reader->csv;
    g_autofree char *expected_name = normalize_name(column->name);
    NM_EACH (const char, title, reader->header) {
        g_autofree char *normalized = normalize_name(title);
        if (find_column_index(reader, title) < 0 &&
            nm_suggestion_is_misspelling(normalized, expected_name))
            return nm_csv_set_error(csv, csv->header_line, error,
                                    "unknown column '%s'; did you mean '%s'?", title, column->name);
    }
    return column->requirement == NM_COLUMN_OPTIONAL ||
           nm_csv_set_error(csv, csv->header_line, error, "the header has no column '%s'",
                            column->name);
}

static bool map_columns(reader_t *reader, GError **error)
{
    nm_csv_t *csv = reader->csv;
    for (guint field_index = 0; field_index < reader->header->len; field_index++) {
        int index = find_column_index(reader, reader->header->pdata[field_index]);
        if (index >= 0 && csv->column_indexes[index] >= 0)
            return nm_csv_set_error(csv, csv->header_line, error, "duplicate column '%s'",
                                    reader->columns[index].name);
        if (index >= 0)
            csv->column_indexes[index] = field_index;
    }
    for (int index = 0; index < reader->column_count; index++)
        if (csv->column_indexes[index] < 0 &&
            !check_missing_column(reader, &reader->columns[index], error))
            return false;
    return true;
}

static bool is_blank(const char *string, nm_csv_column_kind_t kind)
{
    static const char *const blanks[] = {"", "-", "n/a", "#n/a", "na", "nan", "null", "none", NULL};
    if (g_ascii_isdigit(*string) ||
        (kind == NM_COLUMN_STRING && g_ascii_strcasecmp(string, "na") == 0))
        return false;
    for (const char *const *blank = blanks; *blank; blank++)
        if (g_ascii_strcasecmp(string, *blank) == 0)
            return true;
    return false;
}

static bool is_repeated_header(const reader_t *reader)
{
    for (guint field_index = 0; field_index < MIN(reader->fields->len, reader->header->len);
         field_index++)
        if (!g_str_equal(reader->fields->pdata[field_index], reader->header->pdata[field_index]))
            return false;
    return true;
}

static bool is_total_label(const char *label)
{
    return *label && strchr("GSTgst", *label) &&
           nm_regex_is_full_match("(?i)((grand |sub)?totals?|sum):?", label);
}

/* Adds reader->fields as a row. HAS_LINE_ENDING is false for an unterminated last line; such a line
 * is rejected as truncated if it has fewer fields than the header. */
static bool add_row(reader_t *reader, int line, bool has_line_ending, GError **error)
{
    nm_csv_t *csv = reader->csv;
    char **fields = (char **)reader->fields->pdata;
    int field_count = reader->fields->len;
    int nonblank_count = field_count;
    while (nonblank_count && !*fields[nonblank_count - 1])
        nonblank_count--;
    if (!nonblank_count || is_repeated_header(reader) || is_total_label(fields[0]))
        return true;

    int header_field_count = reader->header->len;
    bool is_truncated = !has_line_ending && field_count < header_field_count;
    for (int index = 0; index < reader->column_count; index++)
        is_truncated |= reader->columns[index].requirement != NM_COLUMN_OPTIONAL &&
                        csv->column_indexes[index] >= field_count;
    if (is_truncated || nonblank_count > header_field_count)
        return nm_csv_set_error(csv, line, error, "the header has %d cells and this row %d%s",
                                header_field_count, field_count,
                                is_truncated ? "" : "; is there an unquoted separator in a cell?");

    nm_csv_row_t *row = g_malloc0(sizeof *row + reader->column_count * sizeof(nm_csv_cell_t));
    row->line = line;
    g_ptr_array_add(csv->rows, row);
    for (int index = 0; index < reader->column_count; index++) {
        int field_index = csv->column_indexes[index];
        if (field_index >= 0 && field_index < field_count &&
            !is_blank(fields[field_index], reader->columns[index].kind))
            row->cells[index].string = g_string_chunk_insert(csv->strings, fields[field_index]);
    }
    return true;
}

static bool read_rows(reader_t *reader, GError **error)
{
    g_auto(csv_parser_t) parser;
    csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL);
    csv_set_delim(&parser, reader->separator);
    int line = reader->csv->header_line + 1;
    int row_line = line;
    reader->row_ended = true;
    for (const char *string = reader->body; *string; string = find_next_line(string), line++) {
        if (reader->row_ended && *string == '#')
            continue;
        if (reader->row_ended) {
            g_ptr_array_set_size(reader->fields, 0);
            reader->row_ended = false;
            row_line = line;
        }
        size_t length = strcspn(string, "\r\n");
        if (csv_parse(&parser, string, length, on_field, on_row, reader) != length)
            return nm_csv_set_error(reader->csv, row_line, error,
                                    "unexpected quote character in a field");
        csv_parse(&parser, "\n", 1, on_field, on_row, reader);
        if (reader->row_ended && !add_row(reader, row_line, string[length], error))
            return false;
    }
    return reader->row_ended ||
           nm_csv_set_error(reader->csv, row_line, error, "unterminated quoted field");
}

static char find_decimal_mark(const reader_t *reader)
{
    bool has_comma = false;
    NM_EACH (const nm_csv_row_t, row, reader->csv->rows) {
        for (int index = 0; index < reader->column_count; index++) {
            const char *string =
                reader->columns[index].kind == NM_COLUMN_STRING ? NULL : row->cells[index].string;
            if (string && nm_locale_detect_decimal_mark(string))
                return nm_locale_detect_decimal_mark(string);
            has_comma |= string && strchr(string, ',');
        }
    }
    return reader->separator == ',' && !has_comma ? '.' : 0;
}

static bool read_cell(const nm_csv_column_t *column, nm_csv_cell_t *cell, char decimal_mark,
                      GError **error)
{
    if (!cell->string)
        return column->requirement != NM_COLUMN_VALUE_REQUIRED ||
               nm_quantity_set_input_error(error, "is blank");
    if (column->kind == NM_COLUMN_STRING)
        return true;
    if (!nm_locale_parse_number(cell->string, decimal_mark, &cell->number, error))
        return false;
    return column->kind == NM_COLUMN_NUMBER || cell->number == floor(cell->number) ||
           nm_quantity_set_input_error(error, "'%s' is not an integer", cell->string);
}

static bool read_cells(const reader_t *reader, GError **error)
{
    char decimal_mark = find_decimal_mark(reader);
    NM_EACH (nm_csv_row_t, row, reader->csv->rows) {
        for (int index = 0; index < reader->column_count; index++) {
            if (read_cell(&reader->columns[index], &row->cells[index], decimal_mark, error))
                continue;
            g_prefix_error(error, "%s:%d: %s: ", reader->csv->path, row->line,
                           reader->columns[index].name);
            return false;
        }
    }
    return true;
}

nm_csv_t *nm_csv_parse_bytes(const char *path, GBytes *contents, const nm_csv_column_t *columns,
                             GError **error)
{
    g_autoptr(nm_csv_t) csv = g_new0(nm_csv_t, 1);
    g_autoptr(GPtrArray) header = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) fields = g_ptr_array_new_with_free_func(g_free);
    reader_t reader = {.csv = csv, .columns = columns, .header = header, .fields = fields};
    while (columns[reader.column_count].name)
        reader.column_count++;
    csv->path = g_strdup(path);
    csv->rows = g_ptr_array_new_with_free_func(g_free);
    csv->strings = g_string_chunk_new(4096);
    csv->column_indexes = g_new(int, reader.column_count);
    for (int index = 0; index < reader.column_count; index++)
        csv->column_indexes[index] = -1;

    g_autofree char *string = nm_file_decode_utf8(path, contents, error);
    if (!string || !find_header(&reader, string, error) || !map_columns(&reader, error) ||
        !read_rows(&reader, error) || !read_cells(&reader, error))
        return NULL;
    return g_steal_pointer(&csv);
}

nm_csv_t *nm_csv_read_file(const char *path, const nm_csv_column_t *columns, GError **error)
{
    g_autoptr(GBytes) contents = nm_file_read_contents(path, NM_CSV_MAX_KIB, error);
    return contents ? nm_csv_parse_bytes(path, contents, columns, error) : NULL;
}

void nm_csv_free(nm_csv_t *csv)
{
    if (!csv)
        return;
    g_free(csv->path);
    g_ptr_array_unref(csv->rows);
    g_free(csv->column_indexes);
    g_string_chunk_free(csv->strings);
    g_free(csv);
}
