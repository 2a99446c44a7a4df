/* Checks every instance state against every event. The expected transitions are listed by event, as
 * text, so that they share no structure with the table under test, which is indexed by state. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "shared/model/instance_state.h"

static const char *const state_names[NM_INSTANCE_STATE_COUNT] = {
    [NM_INSTANCE_NONE] = "none",         [NM_INSTANCE_QUEUED] = "queued",
    [NM_INSTANCE_CREATING] = "creating", [NM_INSTANCE_STARTING] = "starting",
    [NM_INSTANCE_BOOTING] = "booting",   [NM_INSTANCE_JOINING] = "joining",
    [NM_INSTANCE_IDLE] = "idle",         [NM_INSTANCE_BUSY] = "busy",
    [NM_INSTANCE_DRAINING] = "draining", [NM_INSTANCE_STOPPING] = "stopping",
    [NM_INSTANCE_STOPPED] = "stopped",   [NM_INSTANCE_DESTROYING] = "destroying",
    [NM_INSTANCE_DELETED] = "deleted",
};

/* Each string has rules of the form "SOURCE SOURCE > TARGET", separated by semicolons. The target
 * "unchanged" means that the instance stays in the source state. The event is invalid in every
 * state that no rule lists. */
static const char *const expected_rules[NM_EVENT_COUNT] = {
    [NM_EVENT_LAUNCH_ACCEPTED] = "none > queued; stopped > starting",
    [NM_EVENT_NODE_REGISTERED] = "starting booting idle busy draining > joining",
    [NM_EVENT_NODE_IDLE] = "starting booting joining busy draining > idle",
    [NM_EVENT_NODE_BUSY] = "starting booting joining idle draining > busy",
    [NM_EVENT_NODE_DRAINED] = "starting booting joining idle busy draining > draining",
    [NM_EVENT_RELEASED_TO_STOP] = "starting booting joining idle busy draining > stopping",
    [NM_EVENT_RELEASED_TO_DESTROY] =
        "queued creating starting booting joining idle busy draining stopped > destroying",
    [NM_EVENT_CREATE_STORED] = "queued > creating; creating destroying > unchanged",
    [NM_EVENT_CREATE_CLOSED] = "creating > queued; destroying > unchanged",
    [NM_EVENT_LAUNCH_CANCELLED] = "queued destroying > deleted",
    [NM_EVENT_MACHINE_BOUND] = "creating > booting; destroying > unchanged",
    [NM_EVENT_MACHINE_ADOPTED] = "none > booting",
    [NM_EVENT_MACHINE_STOPPED] = "stopping > stopped",
    [NM_EVENT_START_CONFIRMED] = "starting > booting; joining idle busy draining > unchanged",
    [NM_EVENT_STARTED_EXTERNALLY] = "stopped > booting",
    [NM_EVENT_MACHINE_LOST] = "starting > booting; booting joining idle busy draining > unchanged",
    [NM_EVENT_MACHINE_GONE] = "stopping stopped destroying > deleted",
    [NM_EVENT_DELETION_REQUESTED] = "stopping stopped > destroying",
    [NM_EVENT_FORCE_DELETED] = "stopping stopped destroying > deleted",
};

/* Returns the name of the state that RULES give for STATE_NAME, or "none" if they give none. */
static char *find_expected_target(const char *rules, const char *state_name)
{
    g_auto(GStrv) rule_list = g_strsplit(rules, "; ", -1);
    for (char **rule = rule_list; *rule; rule++) {
        g_auto(GStrv) sides = g_strsplit(*rule, " > ", 2);
        g_auto(GStrv) sources = g_strsplit(sides[0], " ", -1);
        if (nm_strv_contains(sources, state_name))
            return g_strdup(g_str_equal(sides[1], "unchanged") ? state_name : sides[1]);
    }
    return g_strdup("none");
}

static void test_transition_table_matches_rules_for_every_state_and_event(void **)
{
    for (nm_instance_event_t event = 0; event < NM_EVENT_COUNT; event++) {
        assert_non_null(expected_rules[event]);
        for (nm_instance_state_t state = 0; state < NM_INSTANCE_STATE_COUNT; state++) {
            assert_non_null(state_names[state]);
            g_autofree char *expected =
                find_expected_target(expected_rules[event], state_names[state]);
            const char *actual = state_names[nm_instance_state_get_next_state(state, event)];
            if (!g_str_equal(actual, expected))
                fail_msg("event %d in state %s: expected %s, got %s", event, state_names[state],
                         expected, actual);
        }
    }
}

static void test_get_external_state_maps_every_state_to_stored_name(void **)
{
    static const char rules[] = "none queued creating > requested; starting > booting; "
                                "stopping deleted > destroying; "
                                "booting joining idle busy draining stopped destroying > unchanged";
    for (nm_instance_state_t state = 0; state < NM_INSTANCE_STATE_COUNT; state++) {
        g_autofree char *expected = find_expected_target(rules, state_names[state]);
        assert_string_equal(nm_state_names[nm_instance_state_get_external(state)], expected);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_transition_table_matches_rules_for_every_state_and_event),
        cmocka_unit_test(test_get_external_state_maps_every_state_to_stored_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
