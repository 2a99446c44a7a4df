/* Parsers for user-supplied numbers, memory sizes, durations, timestamps and names. Each fails with
 * NM_ERROR_INPUT and a message that quotes STRING; the caller prefixes the source location. */
#pragma once

#include "shared/model/settings.h"

/* Upper bounds on input values. A larger value is rejected as a probable typing error. */
constexpr int NM_MAX_INPUT_COUNT = 1'000'000'000;
constexpr int NM_MAX_NODE_CPUS = 65535; /* Slurm stores a node's CPU count in 16 bits */
constexpr int NM_MAX_NODE_GPUS = 1024;
constexpr int64_t NM_MAX_NODE_MEMORY_MIB = INT64_C(1) << 30;
constexpr int64_t NM_MAX_NODE_PRICE = INT64_C(1'000'000) * NM_MONEY_UNIT;

/* Sets ERROR to NM_ERROR_INPUT with the formatted message, and returns false. */
bool nm_quantity_set_input_error(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Returns true if the regular expression PATTERN matches the entire STRING. */
bool nm_regex_is_full_match(const char *pattern, const char *string);

/* Parses STRING as a real number. This parser and the numeric parsers below reject negative
 * numbers. */
bool nm_quantity_parse_real(const char *string, double *number, GError **error);
bool nm_quantity_parse_count(const char *string, int64_t min, int64_t max, int64_t *count,
                             GError **error);
bool nm_quantity_parse_money(const char *string, nm_money_t *money, GError **error);
bool nm_quantity_parse_bool(const char *string, bool *value, GError **error);
/* Sets INDEX to the index of STRING in the NULL-terminated NAMES, compared case-insensitively. */
bool nm_quantity_parse_enum(const char *string, const char *const *names, int *index,
                            GError **error);

typedef enum {
    NM_ROUND_DOWN, /* for a node's capacity */
    NM_ROUND_UP,   /* for a job's request */
} nm_rounding_t;

/* Parses "512m", "16GB" or "1.5TiB". All units are binary, and only 0 may omit the unit. */
bool nm_quantity_parse_mib(const char *string, nm_rounding_t rounding, int64_t *mib,
                           GError **error);
/* Parses "90s", "5min" or "1h30m". Only 0 may omit the unit. */
bool nm_quantity_parse_seconds(const char *string, double *seconds, GError **error);
/* Parses ISO 8601, in which the seconds or the entire time may be omitted. ZONE applies if STRING
 * has no time zone. */
bool nm_quantity_parse_timestamp(const char *string, GTimeZone *zone, int64_t *unix_s,
                                 GError **error);
/* Parses STRING as a timestamp, by default in the local time zone, or as a duration such as "7d",
 * which is subtracted from the current time. */
bool nm_quantity_parse_past_time(const char *string, int64_t *unix_s, GError **error);

/* Fails unless STRING is safe as an unquoted token in slurm.conf, in a --constraint expression and
 * in a shell command. */
bool nm_quantity_validate_name(const char *string, GError **error);
/* Like nm_quantity_validate_name, but also accepts NAME=VALUE. */
bool nm_quantity_validate_feature(const char *string, GError **error);

/* Parses "a100:2", "a100" (count 1) or "2" (no type). */
nm_gres_t *nm_quantity_parse_gpus(const char *string, GError **error);
/* Parses "fpga:2", "fpga:xilinx:2" or "fpga" (count 1). Rejects built-in resource names. */
nm_gres_t *nm_quantity_parse_gres(const char *string, GError **error);
