/* Fetches an access token with an application's client secret, or with the managed identity of the
 * host that runs the helper. */
#include "helper/drivers/azure/azure.h"
#include "helper/providers/bearer_token.h"

/* Returns the OAuth resource to request a token for. In every Azure cloud, it is the URL of the
 * management endpoint. */
static char *build_resource_url(const nm_task_t *task)
{
    return g_build_path("/", nm_azure_get_endpoint(task->provider->options), "/", NULL);
}

static void fetch_token_with_client_secret(nm_task_t *task, const char *path)
{
    g_autofree char *secret = nm_bearer_read_secret_file(task, path);
    if (!secret)
        return;
    g_autofree char *resource = build_resource_url(task);
    g_autofree char *scope = g_strconcat(resource, ".default", NULL);
    g_autofree char *url = g_build_path(
        "/", nm_task_get_option(task, "token_endpoint") ?: "https://login.microsoftonline.com",
        nm_task_get_option(task, "tenant"), "oauth2/v2.0/token", NULL);
    nm_cloud_request_t *request = nm_cloud_request_new("the client secret", "POST", "%s", url);
    nm_cloud_request_set_param(request, "client_credentials", "grant_type");
    nm_cloud_request_set_param(request, nm_task_get_option(task, "client_id"), "client_id");
    nm_cloud_request_set_param(request, g_strstrip(secret), "client_secret");
    nm_cloud_request_set_param(request, scope, "scope");
    nm_bearer_request_token(task, request);
}

static void fetch_token_with_managed_identity(nm_task_t *task)
{
    g_autofree char *resource = build_resource_url(task);
    nm_cloud_request_t *request =
        nm_cloud_request_new("this machine's managed identity (no client_secret_file is set)",
                             "GET", "%s/metadata/identity/oauth2/token",
                             nm_cloud_api_get_metadata_endpoint(task->provider->options));
    nm_cloud_request_add_header(request, "Metadata", "true");
    nm_cloud_request_set_param(request, "2018-02-01", "api-version");
    nm_cloud_request_set_param(request, resource, "resource");
    nm_cloud_request_set_param(request, nm_task_get_option(task, "client_id"), "client_id");
    request->is_metadata = true;
    nm_bearer_request_token(task, request);
}

const char *nm_azure_validate_credential_options(json_object *options)
{
    const char *tenant = nm_document_get_string(options, "tenant");
    if (!nm_document_get_string(options, "client_secret_file"))
        return tenant ? "tenant needs client_secret_file; a managed identity has neither" : NULL;
    if (!tenant || !nm_document_get_string(options, "client_id"))
        return "client_secret_file needs tenant and client_id";
    return nm_regex_is_full_match("[A-Za-z0-9.-]+", tenant)
               ? NULL
               : "tenant must be an id or a domain name";
}

void nm_azure_fetch_credentials(nm_task_t *task)
{
    const char *path = nm_task_get_option(task, "client_secret_file");
    if (path)
        fetch_token_with_client_secret(task, path);
    else
        fetch_token_with_managed_identity(task);
}
