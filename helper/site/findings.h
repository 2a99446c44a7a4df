/* The results of the checks in `nodemgr doctor` and `nodemgr setup`. */
#pragma once

#include "shared/base/schema.h"

typedef enum {
    NM_SEVERITY_OK,
    NM_SEVERITY_WARNING, /* nodemgr works, but with extra cost or delay */
    NM_SEVERITY_FAILED,
} nm_severity_t;

typedef struct {
    nm_severity_t severity;
    char *subject;
    char *message;
    char *remediation; /* NULL only for NM_SEVERITY_OK */
    GStrv commands;    /* shell commands of the remediation */
    GStrv lines;       /* slurm.conf lines of the remediation */
} nm_finding_t;
NM_DECLARE_SCHEMA(finding)

/* Appends a finding to FINDINGS, which owns it, and returns the finding. The caller must set a
 * remediation unless SEVERITY is NM_SEVERITY_OK. */
nm_finding_t *nm_findings_add_finding(GPtrArray *findings, nm_severity_t severity,
                                      const char *subject, const char *format, ...)
    G_GNUC_PRINTF(4, 5);
void nm_finding_set_remediation(nm_finding_t *finding, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Prints each of LINES after PREFIX, sanitized but not wrapped, so that each line can be copied
 * verbatim. */
void nm_finding_print_unwrapped_lines(const char *prefix, char *const *lines);
void nm_finding_print_message(const nm_finding_t *finding);
