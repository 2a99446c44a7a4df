#include "helper/reconciler/managed_instance.h"

/* A state row encodes nm_machine_presence_t as these flags plus the "lost" and "unlisted" keys of
 * its "instance" object. */
typedef struct {
    bool ever_listed;
    bool gone;
} nm_presence_flags_t;
NM_DECLARE_SCHEMA(presence_flags)

// clang-format off
const char *const nm_lifecycle_operation_names[] = {
    [NM_OPERATION_NONE] = "none",
    [NM_OPERATION_DESTROY] = "destroy",
    [NM_OPERATION_STOP] = "stop",
    [NM_OPERATION_START] = "start",
    NULL,
};

NM_DEFINE_SCHEMA(presence_flags, "entry",
    NM_FIELD(presence_flags, BOOL, ever_listed, "ever_listed"),
    NM_FIELD(presence_flags, BOOL, gone, "gone"));

NM_DEFINE_SCHEMA(managed_instance, "entry",
    NM_FIELD(managed_instance, INT, provider_spec_id, "account"),
    NM_FIELD(managed_instance, STRING, machine_id, "machine"),
    NM_FIELD(managed_instance, STRING, offer_digest, "digest"),
    NM_FIELD(managed_instance, STRING, pending_token, "token"),
    NM_FIELD(managed_instance, STRING, create_token, "bought_by"),
    NM_FIELD(managed_instance, STRING, gang, "gang"),
    NM_FIELD(managed_instance, BOOL, zone_pinned, "pinned"),
    NM_FIELD(managed_instance, INT, started_s, "born_s"),
    NM_FIELD(managed_instance, BOOL, restarted, "restarted"),
    NM_FIELD(managed_instance, BOOL, admitted, "admitted"),
    NM_FIELD(managed_instance, BOOL, failed, "failed"),
    NM_FIELD(managed_instance, BOOL, force_deleted, "written_off"),
    NM_FIELD(managed_instance, ENUM, pending_operation, "errand",
             .detail = nm_lifecycle_operation_names),
    NM_FIELD(managed_instance, BOOL, warm, "warm"),
    NM_FIELD(managed_instance, INT, owner.uid, "owner_uid"),
    NM_FIELD(managed_instance, STRING, owner.user, "owner_user"),
    NM_FIELD(managed_instance, STRING, owner.account, "owner_account"),
    NM_FIELD(managed_instance, STRING, owner.parent_accounts, "owner_parent_accounts"),
    NM_FIELD(managed_instance, INT, billing.cause, "span_cause"),
    NM_FIELD(managed_instance, INT, billing.charge_limit_s, "span_charge_limit_s"),
    NM_FIELD(managed_instance, INT, billing.phase, "span_phase"),
    NM_FIELD(managed_instance, INT, billing.price, "span_price"),
    NM_FIELD(managed_instance, INT, billing.from_s, "span_from_s"));
// clang-format on

nm_managed_instance_t *nm_managed_instance_new(void)
{
    nm_managed_instance_t *managed = nm_schema_new_value(&nm_managed_instance_schema);
    managed->instance = nm_instance_new();
    return managed;
}

void nm_managed_instance_free(void *managed)
{
    nm_instance_free(((nm_managed_instance_t *)managed)->instance);
    nm_schema_free_value(&nm_managed_instance_schema, managed);
}

json_object *nm_managed_instance_encode_row(const nm_managed_instance_t *managed)
{
    nm_presence_flags_t flags = {
        .ever_listed = managed->presence != NM_PRESENCE_NOT_LISTED,
        .gone = managed->presence == NM_PRESENCE_MISSING || managed->presence == NM_PRESENCE_GONE,
    };
    json_object *row = nm_schema_encode_json(&nm_managed_instance_schema, managed);
    g_autoptr(json_object) members = nm_schema_encode_json(&nm_presence_flags_schema, &flags);
    json_object_object_foreach (members, key, member)
        json_object_object_add(row, key, json_object_get(member));
    json_object_object_add(row, "instance",
                           nm_schema_encode_json(&nm_instance_schema, managed->instance));
    return row;
}

static nm_machine_presence_t decode_presence(const nm_presence_flags_t *flags,
                                             const nm_instance_t *instance)
{
    if (flags->gone)
        return instance->unlisted ? NM_PRESENCE_MISSING : NM_PRESENCE_GONE;
    if (instance->lost)
        return NM_PRESENCE_FAILED;
    return flags->ever_listed ? NM_PRESENCE_LISTED : NM_PRESENCE_NOT_LISTED;
}

/* A state row stores only the external state. Derives the internal state from it, pending_token and
 * pending_operation. */
static nm_instance_state_t decode_instance_state(const nm_managed_instance_t *managed)
{
    nm_lifecycle_operation_t operation = managed->pending_operation;
    switch (managed->instance->state) {
    case NM_REQUESTED:
        return managed->pending_token ? NM_INSTANCE_CREATING : NM_INSTANCE_QUEUED;
    case NM_BOOTING:
        return operation == NM_OPERATION_START ? NM_INSTANCE_STARTING : NM_INSTANCE_BOOTING;
    case NM_JOINING:
        return NM_INSTANCE_JOINING;
    case NM_IDLE:
        return NM_INSTANCE_IDLE;
    case NM_BUSY:
        return NM_INSTANCE_BUSY;
    case NM_DRAINING:
        return NM_INSTANCE_DRAINING;
    case NM_STOPPED:
        return NM_INSTANCE_STOPPED;
    case NM_DESTROYING:
        break;
    }
    return operation == NM_OPERATION_STOP ? NM_INSTANCE_STOPPING : NM_INSTANCE_DESTROYING;
}

nm_managed_instance_t *nm_managed_instance_decode_row(json_object *row,
                                                      const nm_provider_pool_t *providers)
{
    g_autoptr(nm_managed_instance_t) managed =
        nm_schema_decode_json(&nm_managed_instance_schema, row, NULL);
    g_autoptr(nm_presence_flags_t) flags =
        nm_schema_decode_json(&nm_presence_flags_schema, row, NULL);
    if (!managed || !flags)
        return NULL;
    managed->client = nm_provider_pool_find_client_by_id(providers, managed->provider_spec_id);
    const nm_instance_t *instance = managed->instance =
        nm_schema_decode_json(&nm_instance_schema, json_object_object_get(row, "instance"), NULL);
    if (!managed->client || !instance || !instance->offer || !instance->size)
        return NULL;
    managed->state = decode_instance_state(managed);
    managed->presence = decode_presence(flags, instance);
    return g_steal_pointer(&managed);
}
