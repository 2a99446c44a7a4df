#include "helper/providers/tags.h"

#include "helper/base/quantity.h"

#define TAG_DIGEST "nodemgr-digest"
#define TAG_PREFIX "nodemgr-prefix"
#define TAG_PRICE "nodemgr-price" /* in millionths, because a GCE label cannot contain a dot */
constexpr int MAX_ID_BYTES = 48;

json_object *nm_tags_new(const nm_task_t *task)
{
    const nm_create_request_t *request = task->create_request;
    json_object *user_tags = nm_document_get_value(request->options, "tags");
    json_object *tags = NULL;
    if (!user_tags || json_object_deep_copy(user_tags, &tags, NULL) != 0)
        tags = json_object_new_object();
    nm_document_set_string(tags, NM_TAG_CLUSTER, task->provider->cluster);
    nm_document_set_string(tags, NM_TAG_TOKEN, request->token);
    nm_document_set_string(tags, NM_TAG_OFFER, request->offer->id);
    nm_document_set_string(tags, TAG_DIGEST, request->offer->digest);
    nm_document_set_string(tags, TAG_PREFIX, request->prefix);
    g_autofree char *price = g_strdup_printf("%" G_GINT64_FORMAT, request->price);
    nm_document_set_string(tags, TAG_PRICE, price);
    return tags;
}

char *nm_tags_compute_idempotency_key(const nm_task_t *task)
{
    /* Clusters that use the same cloud project share a namespace of machine names and tokens, and
     * two EC2 subnets may be in the same availability zone, so the key includes provider->cluster
     * and create_request->zone as well as the token. */
    g_autofree char *identity = g_strjoin(" ", task->provider->cluster, task->create_request->token,
                                          task->create_request->zone, NULL);
    return g_compute_checksum_for_string(G_CHECKSUM_SHA256, identity, -1);
}

static bool is_valid_name_part(const char *part)
{
    return part && *part && strlen(part) <= MAX_ID_BYTES &&
           !part[strspn(part, G_CSET_a_2_z G_CSET_DIGITS "-")];
}

nm_machine_t *nm_tags_parse_machine(nm_task_t *task, const char *id, json_object *tags)
{
    if (!nm_document_has_string(tags, NM_TAG_CLUSTER, task->provider->cluster) ||
        (task->create_request &&
         !nm_document_has_string(tags, NM_TAG_TOKEN, task->create_request->token)))
        return NULL;
    if (!is_valid_name_part(id)) {
        nm_task_set_error(
            task, NM_CLOUD_UNKNOWN,
            "a machine's id must be 1 to %d lower-case letters, digits and '-', not \"%s\"",
            MAX_ID_BYTES, id ? id : "");
        return NULL;
    }
    nm_machine_t *machine = nm_machine_new();
    machine->id = g_strdup(id);
    machine->token = g_strdup(nm_document_get_string(tags, NM_TAG_TOKEN));
    machine->offer = g_strdup(nm_document_get_string(tags, NM_TAG_OFFER));
    machine->digest = g_strdup(nm_document_get_string(tags, TAG_DIGEST));
    const char *prefix = nm_document_get_string(tags, TAG_PREFIX);
    machine->prefix = is_valid_name_part(prefix) ? g_strdup(prefix) : NULL;
    g_ascii_string_to_signed(nm_document_get_string(tags, TAG_PRICE) ?: "", 10, 0,
                             NM_MAX_NODE_PRICE, &machine->price, NULL);
    g_ptr_array_add(task->results, machine);
    return machine;
}
