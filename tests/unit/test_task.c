/* Tests of the lifetime of task contexts. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "helper/providers/call_result.h"
#include "helper/providers/task.h"

typedef struct {
    int step_count;
    int *cleared_step_count; /* receives step_count when the context is cleared */
} counter_context_t;

static void counter_context_clear(void *data)
{
    const counter_context_t *context = data;
    *context->cleared_step_count = context->step_count;
}

NM_DEFINE_TASK_CONTEXT(counter_context_t, get_counter_context, .clear = counter_context_clear)

typedef struct {
    int value;
} value_context_t;

static void value_context_init(void *data)
{
    value_context_t *context = data;
    context->value += 7;
}

NM_DEFINE_TASK_CONTEXT(value_context_t, get_value_context, .init = value_context_init)

static void increment_step_count(nm_task_t *task)
{
    if (++get_counter_context(task)->step_count < 3)
        nm_task_set_next_step(task, increment_step_count);
}

static nm_task_t *start_task(nm_provider_base_t *base, nm_call_result_t *result)
{
    result->schema = &nm_machine_schema;
    return nm_task_new(&base->provider, result->schema, nm_call_result_store_response, result);
}

static void test_task_keeps_context_across_steps_until_completion(void **)
{
    nm_provider_base_t base;
    nm_provider_base_init(&base, NULL, NULL, NULL, "test");
    g_auto(nm_call_result_t) result = {};
    int cleared_step_count = -1;
    nm_task_t *task = start_task(&base, &result);
    get_counter_context(task)->cleared_step_count = &cleared_step_count;
    nm_task_set_next_step(task, increment_step_count);
    assert_true(nm_call_result_wait_for_response(&result));
    assert_int_equal(cleared_step_count, 3);
    nm_provider_base_clear(&base);
}

static void test_task_clears_context_on_cancellation(void **)
{
    nm_provider_base_t base;
    nm_provider_base_init(&base, NULL, NULL, NULL, "test");
    g_auto(nm_call_result_t) result = {};
    int cleared_step_count = -1;
    get_counter_context(start_task(&base, &result))->cleared_step_count = &cleared_step_count;
    nm_provider_base_clear(&base);
    assert_int_equal(cleared_step_count, 0);
    assert_null(result.results);
}

static void test_task_allocates_separate_context_per_type_and_task(void **)
{
    nm_provider_base_t base;
    nm_provider_base_init(&base, NULL, NULL, NULL, "test");
    g_auto(nm_call_result_t) result = {};
    int cleared_step_count = -1;
    nm_task_t *first_task = start_task(&base, &result);
    nm_task_t *second_task = start_task(&base, &result);
    get_value_context(first_task)->value++;
    *get_counter_context(first_task) = (counter_context_t){100, &cleared_step_count};
    assert_int_equal(get_value_context(first_task)->value, 8);
    assert_int_equal(get_value_context(second_task)->value, 7);
    nm_provider_base_clear(&base);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_task_keeps_context_across_steps_until_completion),
        cmocka_unit_test(test_task_clears_context_on_cancellation),
        cmocka_unit_test(test_task_allocates_separate_context_per_type_and_task),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
