/* Compatibility with message version 1. After an upgrade the helper serves the old plugin until
 * slurmctld restarts, so a key may be renamed or removed only with a new NM_MESSAGE_VERSION. */
#include "tests/fixtures/reconciler_fixture.h"

#include "shared/protocol/message.h"
#include "tests/fixtures/json_assertions.h"

/* One message with every payload of version 1, in which every key has a non-zero value. */
static const char version_1_json[] = {
#embed "../fixtures/messages_version_1.json"
};

TEST(test_message_serialization_preserves_every_payload_key_on_round_trip)
{
    const nm_schema_t *const schemas[] = {
        &nm_settings_schema, &nm_fleet_schema,   &nm_fleet_update_schema,
        &nm_report_schema,   &nm_query_schema,   &nm_hold_schema,
        &nm_status_schema,   &nm_history_schema, &nm_cost_report_schema,
    };
    g_autoptr(json_object) expected =
        nm_message_parse_line(version_1_json, sizeof version_1_json, NULL);
    assert_non_null(expected);
    g_autoptr(json_object) actual = nm_message_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(schemas); i++) {
        g_autoptr(GError) error = NULL;
        void *payload = nm_message_decode_payload(expected, schemas[i], &error);
        if (!payload)
            fail_msg("%s", error->message);
        nm_message_encode_payload(actual, schemas[i], payload);
        schemas[i]->free(payload);
    }
    assert_json_contains(actual, expected, "message");
}

/* A plugin that predates the `drain_reason` key sends only the transition's message. */
TEST(test_transition_decoder_derives_drain_reason_from_message)
{
    static const struct {
        const char *message;
        nm_drain_reason_t expected;
    } cases[] = {
        {"idle", NM_DRAIN_IDLE},
        {"making room for a job of higher priority", NM_DRAIN_PRIORITY},
        {"spot notice", NM_DRAIN_OTHER},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *line = g_strdup_printf("{\"version\": 1, \"orders\": {\"changes\": "
                                                "[{\"to\": \"draining\", \"cause\": \"%s\"}]}}",
                                                cases[i].message);
        g_autoptr(json_object) request = nm_message_parse_line(line, strlen(line), NULL);
        g_autoptr(nm_fleet_update_t) update =
            nm_message_decode_payload(request, &nm_fleet_update_schema, NULL);
        const nm_state_transition_t *transition = update->transitions->pdata[0];
        assert_int_equal(transition->drain_reason, cases[i].expected);
    }
}

TEST(test_message_new_sets_version_1_header)
{
    g_autoptr(json_object) request = nm_message_new("sync");
    g_autofree char *line = nm_message_format_line(request);
    assert_string_equal(line, "{\"version\":1,\"ask\":\"sync\"}\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_message_serialization_preserves_every_payload_key_on_round_trip),
        cmocka_unit_test(test_transition_decoder_derives_drain_reason_from_message),
        cmocka_unit_test(test_message_new_sets_version_1_header),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
