/* Fetches AWS keys from the source that the `credentials` option selects. No error message quotes
 * the credential data from that source. */
#include "helper/drivers/ec2/ec2.h"
#include "helper/drivers/ec2/profile.h"
#include "helper/providers/subprocess.h"

constexpr int PROCESS_TIMEOUT_S = 60;
#define ROLES_PATH "/latest/meta-data/iam/security-credentials/"

/* Appends credentials to TASK's results, and returns them. If ACCESS_KEY or SECRET_KEY is NULL or
 * empty, fails TASK and returns NULL. */
static nm_credentials_t *add_credentials(nm_task_t *task, const char *source,
                                         const char *access_key, const char *secret_key,
                                         const char *token)
{
    if (!access_key || !*access_key || !secret_key || !*secret_key) {
        nm_task_set_error(task, NM_CLOUD_AUTH, "%s provides no access key with its secret", source);
        return NULL;
    }
    nm_credentials_t *credentials = nm_credentials_new();
    credentials->access_key = g_strstrip(g_strdup(access_key));
    credentials->secret_key = g_strstrip(g_strdup(secret_key));
    credentials->token = token && *token ? g_strstrip(g_strdup(token)) : NULL;
    g_ptr_array_add(task->results, credentials);
    return credentials;
}

static void parse_credentials(nm_task_t *task, const char *source, json_object *document,
                              const char *token_key)
{
    nm_credentials_t *credentials =
        add_credentials(task, source, nm_document_get_string(document, "AccessKeyId"),
                        nm_document_get_string(document, "SecretAccessKey"),
                        nm_document_get_string(document, token_key));
    if (credentials)
        credentials->expires_s = nm_document_get_timestamp(document, "Expiration");
}

static void fetch_environment_credentials(nm_task_t *task)
{
    add_credentials(task, "the environment (AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY)",
                    g_getenv("AWS_ACCESS_KEY_ID"), g_getenv("AWS_SECRET_ACCESS_KEY"),
                    g_getenv("AWS_SESSION_TOKEN"));
}

static void on_process_exit(nm_task_t *task, const nm_process_result_t *result)
{
    if (result->error_message)
        nm_task_set_error(task, NM_CLOUD_AUTH, "credential_process: %s", result->error_message);
    else
        parse_credentials(task, "credential_process", result->output, "SessionToken");
}

static void run_process(nm_task_t *task, const char *command)
{
    g_auto(GStrv) argv = NULL;
    if (g_shell_parse_argv(command, NULL, &argv, NULL))
        nm_subprocess_run_program(task, (const char *const *)argv, NULL, PROCESS_TIMEOUT_S,
                                  on_process_exit);
    else
        nm_task_set_error(task, NM_CLOUD_AUTH,
                          "credential_process is empty or has an unterminated quote");
}

static void fetch_process_credentials(nm_task_t *task)
{
    run_process(task, nm_task_get_option(task, "credential_process"));
}

/* Returns the value of the environment variable VARIABLE, or ~/.aws/DEFAULT_NAME. */
static char *get_profile_path(const char *variable, const char *default_name)
{
    return g_strdup(g_getenv(variable))
               ?: g_build_filename(g_get_home_dir(), ".aws", default_name, NULL);
}

static void fetch_profile_credentials(nm_task_t *task)
{
    const char *name = nm_task_get_option(task, "profile") ?: "default";
    g_autofree char *config_path = get_profile_path("AWS_CONFIG_FILE", "config");
    g_autofree char *credentials_path =
        get_profile_path("AWS_SHARED_CREDENTIALS_FILE", "credentials");
    g_autofree char *source =
        g_strdup_printf("profile %s, in %s or %s,", name, credentials_path, config_path);
    g_auto(nm_aws_profile_t) profile = {};
    g_autoptr(GError) error = NULL;
    if (!nm_aws_profile_merge_file(&profile, config_path, name, &error) ||
        !nm_aws_profile_merge_file(&profile, credentials_path, name, &error))
        nm_task_set_error(task, NM_CLOUD_AUTH, "%s", error->message);
    else if (profile.assumes_role)
        nm_task_set_error(
            task, NM_CLOUD_AUTH,
            "%s assumes a role; use credentials = \"process\" with credential_process = "
            "\"aws configure export-credentials --profile %s\"",
            source, name);
    else if (profile.credential_process && !profile.access_key)
        run_process(task, profile.credential_process);
    else
        add_credentials(task, source, profile.access_key, profile.secret_key,
                        profile.session_token);
}

typedef struct {
    char *session_token; /* IMDSv2 session token; NULL until on_session_token sets it */
} role_context_t;

static void role_context_clear(void *data)
{
    role_context_t *context = data;
    g_free(context->session_token);
}

NM_DEFINE_TASK_CONTEXT(role_context_t, get_role_context, .clear = role_context_clear)

static nm_cloud_request_t *metadata_request_new(nm_task_t *task, const char *method,
                                                const char *path)
{
    nm_cloud_request_t *request =
        nm_cloud_request_new("the instance's role", method, "%s%s",
                             nm_cloud_api_get_metadata_endpoint(task->provider->options), path);
    request->is_metadata = true;
    const char *session_token = get_role_context(task)->session_token;
    if (session_token && *session_token)
        nm_cloud_request_add_header(request, "X-aws-ec2-metadata-token", session_token);
    return request;
}

static void on_role_credentials(nm_task_t *task, const nm_cloud_request_t *,
                                const nm_http_response_t *response)
{
    parse_credentials(task, "the instance's role", response->document, "Token");
}

static void on_role_name(nm_task_t *task, const nm_cloud_request_t *,
                         const nm_http_response_t *response)
{
    g_autofree char *role = g_strndup(response->body->str, strcspn(response->body->str, "\r\n"));
    g_autofree char *escaped_role = g_uri_escape_string(role, "+=,@", false);
    g_autofree char *path = g_strconcat(ROLES_PATH, escaped_role, NULL);
    nm_cloud_request_t *request = metadata_request_new(task, "GET", path);
    request->on_response = on_role_credentials;
    nm_cloud_api_send_request(nm_ec2_get_provider(task)->api, task, request);
}

static void on_session_token(nm_task_t *task, const nm_cloud_request_t *,
                             const nm_http_response_t *response)
{
    nm_string_replace_value(&get_role_context(task)->session_token, response->body->str);
    nm_cloud_request_t *request = metadata_request_new(task, "GET", ROLES_PATH);
    request->on_response = on_role_name;
    nm_cloud_api_send_request(nm_ec2_get_provider(task)->api, task, request);
}

static void fetch_role_credentials(nm_task_t *task)
{
    nm_cloud_request_t *request = metadata_request_new(task, "PUT", "/latest/api/token");
    nm_cloud_request_add_header(request, "X-aws-ec2-metadata-token-ttl-seconds", "60");
    request->on_response = on_session_token;
    nm_cloud_api_send_request(nm_ec2_get_provider(task)->api, task, request);
}

static nm_task_step_f select_fetch_step(json_object *options)
{
    static const struct {
        const char *name;
        nm_task_step_f fetch_step;
    } sources[] = {
        {"environment", fetch_environment_credentials},
        {"profile", fetch_profile_credentials},
        {"process", fetch_process_credentials},
        {"role", fetch_role_credentials},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(sources); i++)
        if (nm_document_has_string(options, "credentials", sources[i].name))
            return sources[i].fetch_step;
    return NULL;
}

const char *nm_ec2_validate_credential_options(json_object *options)
{
    nm_task_step_f fetch_step = select_fetch_step(options);
    if (!fetch_step)
        return "credentials must be \"role\", \"profile\", \"process\" or \"environment\"";
    if ((fetch_step == fetch_process_credentials) !=
        !!nm_document_get_string(options, "credential_process"))
        return "credentials = \"process\" and credential_process must be set together";
    if (fetch_step != fetch_profile_credentials && nm_document_get_string(options, "profile"))
        return "profile needs credentials = \"profile\"";
    return NULL;
}

void nm_ec2_fetch_credentials(nm_task_t *task)
{
    select_fetch_step(task->provider->options)(task);
}
