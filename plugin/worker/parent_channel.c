#include "plugin/worker/parent_channel.h"

#include <stdio.h>

#include "shared/protocol/message.h"

/* Write errors are ignored: if slurmctld has closed the pipe, the worker is about to exit. */
static void write_line(const char *line)
{
    (void)fputs(line, stdout);
    (void)fflush(stdout);
}

void nm_parent_send_log(const char *level, const char *text)
{
    g_autoptr(json_object) message = nm_message_new(NULL);
    json_object_object_add(message, "log", json_object_new_string(level));
    json_object_object_add(message, "text", json_object_new_string(text));
    g_autofree char *line = nm_message_format_line(message);
    write_line(line);
}

void nm_parent_send_settings(nm_parent_channel_t *channel, const nm_settings_t *settings)
{
    g_autoptr(json_object) message = nm_message_new(NULL);
    nm_message_encode_payload(message, &nm_settings_schema, settings);
    g_autofree char *line = nm_message_format_line(message);
    write_line(line);
    g_clear_pointer(&channel->last_summary_line, g_free);
}

void nm_parent_send_cluster_summary(nm_parent_channel_t *channel,
                                    const nm_cluster_summary_t *summary, bool is_last_plugin)
{
    g_autoptr(json_object) message = nm_message_new(NULL);
    nm_message_encode_payload(message, &nm_cluster_summary_schema, summary);
    json_object_object_add(message, "final", json_object_new_boolean(is_last_plugin));
    g_autofree char *previous_line = g_steal_pointer(&channel->last_summary_line);
    channel->last_summary_line = nm_message_format_line(message);
    int64_t now_us = g_get_monotonic_time();
    if (g_strcmp0(previous_line, channel->last_summary_line) == 0 && now_us < channel->resend_us)
        return;
    write_line(channel->last_summary_line);
    channel->resend_us = now_us + NM_SUBMIT_FILTER_TTL_S * G_USEC_PER_SEC / 4;
}

static void add_value_if_changed(json_object *message, const nm_schema_t *schema, const void *value,
                                 char **last_json)
{
    if (!value)
        return;
    g_autoptr(json_object) json = nm_schema_encode_json(schema, value);
    const char *text = json_object_to_json_string(json);
    if (g_strcmp0(text, *last_json) == 0)
        return;
    nm_string_replace_value(last_json, text);
    json_object_object_add(message, schema->key, g_steal_pointer(&json));
}

void nm_parent_send_pass_result(nm_parent_channel_t *channel, int64_t snapshot_us,
                                const nm_payer_directory_t *payers, const nm_queue_summary_t *queue,
                                const nm_allowance_t *allowance)
{
    g_autoptr(json_object) message = nm_message_new(NULL);
    json_object_object_add(message, "snapshot_us", json_object_new_int64(snapshot_us));
    add_value_if_changed(message, &nm_payer_directory_schema, payers, &channel->last_payers_json);
    add_value_if_changed(message, &nm_queue_summary_schema, queue, &channel->last_queue_json);
    if (allowance)
        nm_message_encode_payload(message, &nm_allowance_schema, allowance);
    g_autofree char *line = nm_message_format_line(message);
    write_line(line);
}

void nm_parent_channel_clear(nm_parent_channel_t *channel)
{
    g_clear_pointer(&channel->last_summary_line, g_free);
    g_clear_pointer(&channel->last_payers_json, g_free);
    g_clear_pointer(&channel->last_queue_json, g_free);
}
