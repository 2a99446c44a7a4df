/* Formats counts, money, memory sizes, durations and timestamps for display. */
#pragma once

#include "shared/model/settings.h"

/* A string that is returned by value, for use within one expression. */
typedef struct {
    char str[40];
} nm_short_string_t;

nm_short_string_t nm_format_count(int64_t count); /* "-" for NM_UNLIMITED */
nm_short_string_t
nm_format_money(nm_money_t money); /* not rounded; at least two decimals: 0.096, 1.40 */
nm_short_string_t nm_format_rounded_money(nm_money_t money); /* two decimals: 0.10 */
nm_short_string_t nm_format_mib(int64_t mib);                /* not rounded: 512MB, 8GB */
nm_short_string_t nm_format_duration(int64_t seconds); /* the two largest units: 45s, 3m20s, 2d4h */
/* Formats UNIX_S as YYYY-MM-DDTHH:MM:SS in the local time zone, which --since accepts. */
nm_short_string_t nm_format_timestamp(int64_t unix_s);
nm_short_string_t nm_format_count_with_noun(int64_t count, const char *noun); /* 1 node, 2 nodes */
