/* A task is one running operation of nm_driver_t. A driver creates a task and starts any number of
 * concurrent HTTP requests or subprocesses in it. When all of them have ended, the task runs its
 * next step or, if it has none, calls the operation's callback with `results` and `error`. */
#pragma once

#include "helper/http/document.h"
#include "helper/providers/provider.h"

typedef struct nm_lifecycle_ops nm_lifecycle_ops_t; /* defined in lifecycle.h */

/* The first member of the provider struct of every driver that uses tasks. */
typedef struct {
    nm_provider_t provider;
    const nm_lifecycle_ops_t *lifecycle_ops;
    json_object *options;
    char *cluster;
    GQueue tasks;
} nm_provider_base_t;

void nm_provider_base_init(nm_provider_base_t *base, const nm_driver_t *driver,
                           const nm_lifecycle_ops_t *lifecycle_ops, json_object *options,
                           const char *cluster);
/* Cancels the provider's tasks. Call this function before freeing any data that those tasks use. */
void nm_provider_base_clear(nm_provider_base_t *base);

typedef struct {
    nm_provider_base_t *provider;
    GPtrArray *results; /* emptied if the task fails, except in a create task */
    GError *error;
    const nm_create_request_t *create_request; /* the task's own copy; NULL in other operations */
} nm_task_t;

typedef void (*nm_task_step_f)(nm_task_t *task);

/* RESULT_SCHEMA describes the elements of the task's `results`. The task is freed after CALLBACK
 * returns. */
nm_task_t *nm_task_new(nm_provider_t *provider, const nm_schema_t *result_schema,
                       nm_provider_callback_f callback, void *data);
nm_task_t *nm_task_new_for_create(nm_provider_t *provider, const nm_create_request_t *request,
                                  nm_provider_callback_f callback, void *data);

/* A context is a struct in which a module keeps its state between the steps of one task. */
typedef struct {
    size_t size;
    void (*init)(void *context);  /* optional; receives zeroed memory */
    void (*clear)(void *context); /* optional; frees the members */
} nm_task_context_type_t;

/* Returns TASK's context of TYPE, which is created on first use and freed with TASK. */
void *nm_task_get_context(const nm_task_t *task, const nm_task_context_type_t *type);

/* Defines `static TYPE *GETTER(const nm_task_t *task)`, which returns the task's context of TYPE.
 * The remaining arguments are initializers for .init and .clear of nm_task_context_type_t. */
#define NM_DEFINE_TASK_CONTEXT(type, getter, ...)                                                  \
    static type *getter(const nm_task_t *task)                                                     \
    {                                                                                              \
        static const nm_task_context_type_t context_type = {.size = sizeof(type), __VA_ARGS__};    \
        return nm_task_get_context(task, &context_type);                                           \
    }

/* Returns the string option NAME, or NULL if it is not set. A create task reads
 * create_request->options, and any other task reads provider->options. */
const char *nm_task_get_option(const nm_task_t *task, const char *name);
/* Returns a create TASK's `disk` option, rounded up to GiB, or 0 if the option is not set. */
int64_t nm_task_get_disk_gib(const nm_task_t *task);
/* Appends a machine type to TASK's results, and returns it. */
nm_machine_type_t *nm_task_add_machine_type(nm_task_t *task, const char *name);

/* True if no listing has reported a machine with the create TASK's token since TASK began. */
bool nm_task_is_unreported(const nm_task_t *task);
/* True if the create TASK has an error other than NM_CLOUD_UNKNOWN, is_retry is false and
 * nm_task_is_unreported is true. Only then may the driver destroy TASK's machines. Otherwise they
 * may run jobs, and the helper drains their nodes in Slurm. */
bool nm_task_is_rollback_safe(const nm_task_t *task);

/* Both functions replace TASK's next step. After an error, only a step set with
 * nm_task_set_finally_step runs. */
void nm_task_set_next_step(nm_task_t *task, nm_task_step_f step);
void nm_task_set_finally_step(nm_task_t *task, nm_task_step_f step);

/* Sets TASK's error unless one is already set, except that NM_CLOUD_UNKNOWN replaces an error of
 * any other class. TASK's pending requests and subprocesses continue. The message is truncated to
 * MAX_MESSAGE_BYTES and converted to one line of valid UTF-8. */
void nm_task_set_error(nm_task_t *task, nm_cloud_error_t error_class, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* These functions register and unregister WORK, such as an HTTP request or a subprocess, which TASK
 * waits for before its next step. FREE_WORK frees WORK when WORK is unregistered or TASK is
 * cancelled. */
void nm_task_begin_async_operation(nm_task_t *task, void *work, GDestroyNotify free_work);
void nm_task_end_async_operation(nm_task_t *task, void *work);
