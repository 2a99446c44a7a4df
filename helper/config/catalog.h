/* A cloud's machine types and prices, from nodemgr's catalog CSV or SkyPilot's vms.csv. */
#pragma once

#include "shared/model/settings.h"

#define NM_ARCH_X86 "x86_64"
#define NM_ARCH_ARM "arm64"

/* The reason for excluding a row that a selector matches. */
typedef enum {
    NM_EXCLUSION_NONE,
    NM_EXCLUSION_BURSTABLE,
    NM_EXCLUSION_SHARED_GPU,
    NM_EXCLUSION_NO_PRICE,
    NM_EXCLUSION_NO_SPOT_PRICE,
    NM_EXCLUSION_NO_RESOURCES,
    NM_EXCLUSION_OTHER_ARCH,
    NM_EXCLUSION_COUNT,
} nm_exclusion_reason_t;
extern const char *const nm_exclusion_descriptions[];

/* One machine type in one region. `price` and `spot_price` are the maximum over the region's zones,
 * so that a launch in any zone stays within the fleet limits. */
typedef struct {
    char *name;
    char *region;     /* NULL if the row has no region */
    const char *arch; /* NULL only for an inline size without `arch` */
    int64_t cpus;
    int64_t memory_mib;
    int64_t disk_mib;
    int64_t gpus;
    char *gpu_type;        /* NULL if the row has no GPU type */
    nm_money_t price;      /* 0 if unknown */
    nm_money_t spot_price; /* 0 if unknown */
    /* A reason to exclude the row from both spot and on-demand sizes, or NM_EXCLUSION_NONE. */
    nm_exclusion_reason_t exclusion_reason;
    int line;
} nm_catalog_row_t;
void nm_catalog_row_free(void *pointer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(nm_catalog_row_t, nm_catalog_row_free)

/* Returns a list of nm_catalog_row_t in file order. Fails with "FILE:LINE: cause". */
GPtrArray *nm_catalog_parse_csv(const char *path, GBytes *contents, GError **error);

/* Returns NM_ARCH_X86 or NM_ARCH_ARM if STRING is a common name of that architecture, such as
 * "amd64" or "aarch64". Otherwise sets ERROR and returns NULL. */
const char *nm_catalog_parse_arch(const char *string, GError **error);
