/* Runs an external program as an asynchronous operation of a task. */
#pragma once

#include "helper/providers/task.h"

typedef struct {
    json_object *output;       /* NULL unless stdout was one JSON object */
    const char *error_message; /* NULL on exit status 0; else the cause and the tail of stderr */
} nm_process_result_t;

typedef void (*nm_process_callback_f)(nm_task_t *task, const nm_process_result_t *result);

/* Runs ARGV without a shell, with INPUT as its standard input; INPUT may be NULL. Kills the process
 * group after TIMEOUT_S or when TASK is cancelled. If the program cannot be started or is
 * world-writable, fails TASK with NM_CLOUD_CONFIG and does not call CALLBACK. */
void nm_subprocess_run_program(nm_task_t *task, const char *const *argv, json_object *input,
                               double timeout_s, nm_process_callback_f callback);
