#pragma once

/* Returns "scheme://[userinfo@]host[:port]", with the scheme and host in lower case and without the
 * scheme's default port. Returns NULL unless URL is a valid absolute URL with a host; URL may be
 * NULL. Unlike an RFC 6454 origin, the result includes the user info, because libcurl authenticates
 * with it. */
char *nm_url_get_origin(const char *url);
