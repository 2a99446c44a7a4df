/* Fetches an access token with a service account's key, or from the metadata server. */
#include <openssl/pem.h>

#include "helper/drivers/gce/gce.h"
#include "helper/providers/bearer_token.h"

constexpr int ASSERTION_LIFETIME_S = 3600;

G_DEFINE_AUTOPTR_CLEANUP_FUNC(BIO, BIO_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(EVP_PKEY, EVP_PKEY_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(EVP_MD_CTX, EVP_MD_CTX_free)

static char *encode_base64url(const void *bytes, size_t length)
{
    char *text = g_strdelimit(g_strdelimit(g_base64_encode(bytes, length), "+", '-'), "/", '_');
    text[strcspn(text, "=")] = '\0';
    return text;
}

static char *encode_jwt_part(json_object *part)
{
    const char *text = json_object_to_json_string(part);
    return encode_base64url(text, strlen(text));
}

/* Returns the JWT that consists of TEXT (the encoded header and claims) and its RS256 signature, or
 * NULL if PEM is not an RSA private key or signing fails. */
static char *sign_jwt(const char *text, const char *pem)
{
    g_autoptr(BIO) source = BIO_new_mem_buf(pem, -1);
    /* The empty passphrase stops OpenSSL from prompting on the terminal. */
    g_autoptr(EVP_PKEY) key = PEM_read_bio_PrivateKey(source, NULL, NULL, "");
    if (!key || EVP_PKEY_base_id(key) != EVP_PKEY_RSA)
        return NULL;
    g_autoptr(EVP_MD_CTX) context = EVP_MD_CTX_new();
    size_t length = EVP_PKEY_size(key);
    g_autofree guchar *signature = g_malloc(length);
    if (EVP_DigestSignInit(context, NULL, EVP_sha256(), NULL, key) != 1 ||
        EVP_DigestSign(context, signature, &length, (const guchar *)text, strlen(text)) != 1)
        return NULL;
    g_autofree char *encoded = encode_base64url(signature, length);
    return g_strjoin(".", text, encoded, NULL);
}

static char *build_assertion(json_object *key, const char *audience)
{
    const char *account = nm_document_get_string(key, "client_email");
    const char *pem = nm_document_get_string(key, "private_key");
    if (!account || !pem)
        return NULL;
    g_autoptr(json_object) header = json_object_new_object();
    nm_document_set_string(header, "alg", "RS256");
    nm_document_set_string(header, "typ", "JWT");
    nm_document_set_string(header, "kid", nm_document_get_string(key, "private_key_id"));

    int64_t now_s = g_get_real_time() / G_USEC_PER_SEC;
    g_autoptr(json_object) claims = json_object_new_object();
    nm_document_set_string(claims, "iss", account);
    nm_document_set_string(claims, "scope", NM_GCE_SCOPE);
    nm_document_set_string(claims, "aud", audience);
    json_object_object_add(claims, "iat", json_object_new_int64(now_s));
    json_object_object_add(claims, "exp", json_object_new_int64(now_s + ASSERTION_LIFETIME_S));

    g_autofree char *encoded_header = encode_jwt_part(header);
    g_autofree char *encoded_claims = encode_jwt_part(claims);
    g_autofree char *text = g_strjoin(".", encoded_header, encoded_claims, NULL);
    return sign_jwt(text, pem);
}

static void fetch_token_with_key_file(nm_task_t *task, const char *path)
{
    const char *url =
        nm_task_get_option(task, "token_endpoint") ?: "https://oauth2.googleapis.com/token";
    g_autofree char *text = nm_bearer_read_secret_file(task, path);
    if (!text)
        return;
    g_autoptr(json_object) key = nm_document_parse_json(text, strlen(text));
    g_autofree char *assertion = build_assertion(key, url);
    if (!assertion) {
        nm_task_set_error(
            task, NM_CLOUD_AUTH,
            "%s is not a service account's JSON key, with client_email and private_key", path);
        return;
    }
    nm_cloud_request_t *request = nm_cloud_request_new("the key file", "POST", "%s", url);
    nm_cloud_request_set_param(request, "urn:ietf:params:oauth:grant-type:jwt-bearer",
                               "grant_type");
    nm_cloud_request_set_param(request, assertion, "assertion");
    nm_bearer_request_token(task, request);
}

static void fetch_token_from_metadata(nm_task_t *task)
{
    nm_cloud_request_t *request =
        nm_cloud_request_new("this machine's service account (no key_file is set)", "GET",
                             "%s/computeMetadata/v1/instance/service-accounts/default/token",
                             nm_cloud_api_get_metadata_endpoint(task->provider->options));
    nm_cloud_request_add_header(request, "Metadata-Flavor", "Google");
    request->is_metadata = true;
    nm_bearer_request_token(task, request);
}

void nm_gce_fetch_credentials(nm_task_t *task)
{
    const char *path = nm_task_get_option(task, "key_file");
    if (path)
        fetch_token_with_key_file(task, path);
    else
        fetch_token_from_metadata(task);
}
