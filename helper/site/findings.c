#include "helper/site/findings.h"

#include "helper/base/output.h"

#include <stdio.h>

static const char *const severity_names[] = {"ok", "warning", "failed", NULL};

// clang-format off
NM_DEFINE_SCHEMA(finding, "finding",
    NM_FIELD(finding, ENUM, severity, "level", .detail = severity_names),
    NM_FIELD(finding, STRING, subject, "subject"),
    NM_FIELD(finding, STRING, message, "text"),
    NM_FIELD(finding, STRING, remediation, "cure"),
    NM_FIELD(finding, STRV, commands, "commands"),
    NM_FIELD(finding, STRV, lines, "lines"));
// clang-format on

nm_finding_t *nm_findings_add_finding(GPtrArray *findings, nm_severity_t severity,
                                      const char *subject, const char *format, ...)
{
    nm_finding_t *finding = nm_finding_new();
    finding->severity = severity;
    finding->subject = g_strdup(subject);
    va_list arguments;
    va_start(arguments, format);
    finding->message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_ptr_array_add(findings, finding);
    return finding;
}

void nm_finding_set_remediation(nm_finding_t *finding, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    finding->remediation = g_strdup_vprintf(format, arguments);
    va_end(arguments);
}

void nm_finding_print_unwrapped_lines(const char *prefix, char *const *lines)
{
    for (; *lines; lines++) {
        g_autofree char *sanitized = nm_output_sanitize_string(*lines);
        printf("%s%s\n", prefix, sanitized);
    }
}

void nm_finding_print_message(const nm_finding_t *finding)
{
    static const char *const labels[] = {"ok     ", "WARN   ", "FAILED "};
    static const char *const colors[] = {NULL, NM_COLOR_YELLOW, NM_COLOR_RED};
    nm_output_print_labeled_message(labels[finding->severity], colors[finding->severity], "%s: %s",
                                    finding->subject, finding->message);
    if (finding->remediation)
        nm_output_print_labeled_message("       fix: ", NULL, "%s", finding->remediation);
    nm_finding_print_unwrapped_lines("         ", finding->commands);
    nm_finding_print_unwrapped_lines("         ", finding->lines);
}
