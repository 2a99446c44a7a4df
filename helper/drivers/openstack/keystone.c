/* Fetches a token from Keystone, and Nova's endpoint from the token's service catalog. */
#include "helper/drivers/openstack/openstack.h"
#include "helper/providers/bearer_token.h"

#define APPLICATION "auth/identity/application_credential/"
#define PASSWORD "auth/identity/password/"

typedef struct {
    json_object *profile;
} auth_context_t;

static void auth_context_clear(void *data)
{
    auth_context_t *context = data;
    json_object_put(context->profile);
}

NM_DEFINE_TASK_CONTEXT(auth_context_t, get_auth_context, .clear = auth_context_clear)

/* Sets PATH in REQUEST's body to the user or project (IDENTITY_TYPE) of PROFILE, identified by its
 * id or else by NAME and its domain. Returns false if PROFILE has no such id and NAME is NULL. */
static bool add_identity(nm_cloud_request_t *request, const char *path, json_object *profile,
                         const char *identity_type, const char *name)
{
    g_autoptr(json_object) identity = json_object_new_object();
    g_autofree char *id_key = g_strconcat(identity_type, "_id", NULL);
    g_autofree char *domain_id_key = g_strconcat(identity_type, "_domain_id", NULL);
    g_autofree char *domain_name_key = g_strconcat(identity_type, "_domain_name", NULL);
    const char *id = nm_document_get_string(profile, id_key);
    const char *domain_id = nm_document_get_string(profile, domain_id_key);
    const char *domain_name = nm_document_get_string(profile, domain_name_key);
    if (!domain_id && !domain_name) {
        domain_name = nm_document_get_string(profile, "domain_name");
        domain_id = domain_name ? NULL : nm_document_get_string(profile, "domain_id") ?: "default";
    }
    nm_document_set_string(identity, id ? "id" : "name", id ?: name);
    if (!id) {
        json_object *domain = json_object_new_object();
        nm_document_set_string(domain, domain_id ? "id" : "name", domain_id ?: domain_name);
        json_object_object_add(identity, "domain", domain);
    }
    nm_body_set_json(request, path, identity);
    return id || name;
}

/* add_application_credential and add_password add PROFILE's credentials to REQUEST's body. Both
 * return the name of a required setting that PROFILE lacks, or NULL. */

static const char *add_application_credential(nm_cloud_request_t *request, json_object *profile)
{
    const char *id = nm_document_get_string(profile, "application_credential_id");
    const char *name = nm_document_get_string(profile, "application_credential_name");
    nm_body_set_string(request, "auth/identity/methods/0", "application_credential");
    nm_body_set_string(request, APPLICATION "secret",
                       nm_document_get_string(profile, "application_credential_secret"));
    nm_body_set_string(request, id ? APPLICATION "id" : APPLICATION "name", id ?: name);
    if (id || (name && add_identity(request, APPLICATION "user", profile, "user",
                                    nm_document_get_string(profile, "username"))))
        return NULL;
    return "application_credential_id";
}

static const char *add_password(nm_cloud_request_t *request, json_object *profile)
{
    const char *password = nm_document_get_string(profile, "password");
    if (!password)
        return "application_credential_secret or password";
    if (!add_identity(request, PASSWORD "user", profile, "user",
                      nm_document_get_string(profile, "username")))
        return "username";
    nm_body_set_string(request, PASSWORD "user/password", password);
    nm_body_set_string(request, "auth/identity/methods/0", "password");
    return add_identity(request, "auth/scope/project", profile, "project",
                        nm_document_get_string(profile, "project_name"))
               ? NULL
               : "project_id or project_name";
}

static const char *find_compute_endpoint(nm_task_t *task, json_object *token, json_object *profile)
{
    const char *region = nm_document_get_string(profile, "region_name");
    const char *interface = nm_document_get_string(profile, "interface") ?: "public";
    const char *url = NULL;
    NM_DOCUMENT_FOREACH (service, token, "catalog") {
        NM_DOCUMENT_FOREACH (endpoint, service, "endpoints") {
            if (!nm_document_has_string(service, "type", "compute") ||
                !g_str_has_prefix(interface,
                                  nm_document_get_string(endpoint, "interface") ?: "?") ||
                (region && !nm_document_has_string(endpoint, "region_id", region) &&
                 !nm_document_has_string(endpoint, "region", region)))
                continue;
            /* Without region_name, reject a second matching endpoint: an arbitrary choice could
             * omit the managed servers of another region from listings. */
            if (url && !region)
                nm_task_set_error(task, NM_CLOUD_AUTH,
                                  "the cloud has several regions; set region_name");
            url = url ?: nm_document_get_string(endpoint, "url");
        }
    }
    if (!url)
        nm_task_set_error(task, NM_CLOUD_AUTH, "the catalog has no %s compute endpoint in %s",
                          interface, region ?: "any region");
    return url;
}

static void on_token_response(nm_task_t *task, const nm_cloud_request_t *,
                              const nm_http_response_t *response)
{
    json_object *token = nm_document_get_value(response->document, "token");
    nm_credentials_t *credentials =
        nm_bearer_add_credentials(task, g_hash_table_lookup(response->headers, "x-subject-token"),
                                  nm_document_get_timestamp(token, "expires_at"));
    if (credentials && !nm_task_get_option(task, "endpoint"))
        credentials->endpoint =
            g_strdup(find_compute_endpoint(task, token, get_auth_context(task)->profile));
}

void nm_openstack_fetch_credentials(nm_task_t *task)
{
    g_autofree char *source = NULL;
    json_object *profile = nm_openstack_profile_new(task, &source);
    if (!profile)
        return;
    const char *auth_url = nm_document_get_string(profile, "auth_url") ?: "";
    g_autofree char *url =
        g_build_path("/", auth_url, nm_regex_is_full_match(".*/v3/*", auth_url) ? "" : "v3",
                     "auth/tokens", NULL);
    nm_cloud_request_t *request = nm_cloud_request_new("Keystone", "POST", "%s", url);
    get_auth_context(task)->profile = profile;
    const char *missing_setting = nm_document_get_string(profile, "application_credential_secret")
                                      ? add_application_credential(request, profile)
                                      : add_password(request, profile);
    if (!nm_regex_is_full_match("https?://.+", auth_url))
        missing_setting = "auth_url";
    if (missing_setting) {
        nm_task_set_error(task, NM_CLOUD_AUTH, "%s: there is no %s", source, missing_setting);
        nm_cloud_request_free(request);
        return;
    }
    if (!nm_task_get_option(task, "ca_file"))
        nm_cloud_api_set_ca_file(nm_rest_get_provider(task)->api,
                                 nm_document_get_string(profile, "cacert"));
    request->is_anonymous = true;
    request->on_response = on_token_response;
    nm_rest_send_request(task, request);
}
