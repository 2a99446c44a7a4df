#include "helper/http/url.h"

#include <glib.h>

char *nm_url_get_origin(const char *url)
{
    g_autoptr(GUri) uri = url ? g_uri_parse(url, G_URI_FLAGS_ENCODED, NULL) : NULL;
    if (!uri || !g_uri_get_host(uri) || !*g_uri_get_host(uri))
        return NULL;
    const char *scheme = g_uri_get_scheme(uri);
    g_autofree char *host = g_ascii_strdown(g_uri_get_host(uri), -1);
    int port = g_uri_get_port(uri);
    bool is_default_port = (g_str_equal(scheme, "https") && port == 443) ||
                           (g_str_equal(scheme, "http") && port == 80);
    return g_uri_join(G_URI_FLAGS_ENCODED, scheme, g_uri_get_userinfo(uri), host,
                      is_default_port ? -1 : port, "", NULL, NULL);
}
