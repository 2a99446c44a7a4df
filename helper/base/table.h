/* Prints tables, either aligned for a terminal or delimited for scripts and spreadsheets. */
#pragma once

#include "helper/base/output.h"

typedef enum {
    NM_STYLE_ALIGNED,  /* the last column wraps on a terminal */
    NM_STYLE_FITTED,   /* the last column also wraps in a pipe or file */
    NM_STYLE_PARSABLE, /* delimited by '|'; a '|' in a cell becomes '/' */
    NM_STYLE_CSV,      /* cells are escaped against formula injection */
} nm_table_style_t;

typedef struct nm_table nm_table_t;

/* HEADINGS is a space-separated list. A '>' before a heading right-aligns its column. */
nm_table_t *nm_table_new(nm_table_style_t style, const char *headings);
void nm_table_free(nm_table_t *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(nm_table_t, nm_table_free)

/* Appends a row. The variadic arguments are one string per column; any string, and COLOR, may be
 * NULL. */
void nm_table_add_row(nm_table_t *table, const char *color, ...);

/* Prints TABLE to stdout and returns the number of lines printed. */
int nm_table_print_rows(const nm_table_t *table, bool with_headings);
