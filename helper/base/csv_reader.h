/* The CSV reader. It locates the header row below any title lines, and matches columns by name
 * regardless of order, case and punctuation. It accepts comma, semicolon, tab or '|' delimiters,
 * any line ending, and decimal commas. It skips blank rows, total rows, # comments and unknown
 * columns. */
#pragma once

#include "shared/base/schema.h"

constexpr int NM_CSV_MAX_KIB = 64 * 1024;

typedef enum {
    NM_COLUMN_STRING,
    NM_COLUMN_NUMBER,  /* a non-negative real number */
    NM_COLUMN_INTEGER, /* a non-negative integer */
} nm_csv_column_kind_t;

typedef enum {
    NM_COLUMN_OPTIONAL,
    NM_COLUMN_HEADER_REQUIRED, /* required in the header; cells may be blank */
    NM_COLUMN_VALUE_REQUIRED,  /* every row must have a value */
} nm_csv_requirement_t;

typedef struct {
    const char *name;
    nm_csv_column_kind_t kind;
    nm_csv_requirement_t requirement;
    const char *alias; /* an alternative header name, or NULL */
} nm_csv_column_t;

typedef struct {
    const char *string; /* NULL if blank or absent */
    double number;      /* 0 if blank, absent or NM_COLUMN_STRING */
} nm_csv_cell_t;

typedef struct {
    int line;
    nm_csv_cell_t cells[]; /* one cell per element of COLUMNS, in the same order */
} nm_csv_row_t;

typedef struct {
    char *path;
    GPtrArray *rows; /* the data rows, as nm_csv_row_t */
    int header_line;
    /* For each element of COLUMNS, its field index in the file, or -1 if the header lacks it. */
    int *column_indexes;
    GStringChunk *strings;
} nm_csv_t;

/* COLUMNS is terminated by an element with a NULL name. Both functions fail with NM_ERROR_INPUT and
 * "FILE:LINE: cause". */
nm_csv_t *nm_csv_read_file(const char *path, const nm_csv_column_t *columns, GError **error);
nm_csv_t *nm_csv_parse_bytes(const char *path, GBytes *contents, const nm_csv_column_t *columns,
                             GError **error);
void nm_csv_free(nm_csv_t *csv); /* Accepts NULL. */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(nm_csv_t, nm_csv_free)

/* Sets ERROR to "FILE:LINE: " and the formatted message, and returns false. */
bool nm_csv_set_error(const nm_csv_t *csv, int line, GError **error, const char *format, ...)
    G_GNUC_PRINTF(4, 5);
