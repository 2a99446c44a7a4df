/* Reads a profile from the INI files of the AWS CLI. */
#pragma once

#include <glib.h>

/* Each string is NULL if its setting is absent or empty. */
typedef struct {
    char *access_key;
    char *secret_key;
    char *session_token;
    char *credential_process;
    bool assumes_role; /* the profile has role_arn or sso_role_name */
} nm_aws_profile_t;

void nm_aws_profile_clear(nm_aws_profile_t *profile);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(nm_aws_profile_t, nm_aws_profile_clear)

/* Overrides PROFILE with the settings of section [NAME] or [profile NAME] in the file PATH. A
 * missing file and malformed lines are ignored. Fails if the file is unreadable, or if it is
 * world-readable and the section has a secret key. ERROR never quotes the file's contents. */
bool nm_aws_profile_merge_file(nm_aws_profile_t *profile, const char *path, const char *name,
                               GError **error);
