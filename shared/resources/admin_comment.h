/* nodemgr's section of a job's AdminComment: "{nodemgr: TEXT}", after the site's own text. */
#pragma once

/* Returns the text in nodemgr's section, which the caller frees, or NULL if ADMIN_COMMENT is NULL
 * or has no such section. */
char *nm_admin_comment_get_text(const char *admin_comment);

/* Returns a copy of ADMIN_COMMENT, which may be NULL, in which nodemgr's section contains TEXT, or
 * is removed if TEXT is NULL. Control characters and closing braces in TEXT become '?'. Never
 * returns NULL. */
char *nm_admin_comment_replace_text(const char *admin_comment, const char *text);
