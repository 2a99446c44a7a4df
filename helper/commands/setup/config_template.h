/* Templates for an initial nodemgr.conf and sizes.yaml. */
#pragma once

#include "helper/providers/provider.h"
#include "helper/site/site.h"

typedef struct nm_config_template nm_config_template_t;

/* Returns the template for NAME, a driver name such as "ec2" or a cloud name such as "aws". Fails
 * on any other name. */
const nm_config_template_t *nm_config_template_find_driver_template(const char *name,
                                                                    GError **error);

/* Returns the provider's libconfig group for OPTIONS, a list of KEY=VALUE. A required option that
 * is not in OPTIONS is written as a comment, so the helper makes no cloud call until that option is
 * set. The option's name is appended to MISSING_OPTIONS. */
char *nm_config_template_render_provider(const nm_config_template_t *template, char *const *options,
                                         GString *missing_options, GError **error);

char *nm_config_template_render_conf(const nm_site_t *site, const char *partition,
                                     const char *provider_group);
char *nm_config_template_render_sizes(const nm_config_template_t *template);
