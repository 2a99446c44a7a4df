#include "helper/commands/setup/config_template.h"

#include "helper/base/quantity.h"
#include "helper/base/suggestion.h"
#include "helper/config/provider_options.h"
#include "helper/drivers/registry.h"
#include "helper/site/scontrol.h"

#include <string.h>

#define EXAMPLE_UUID "00000000-0000-0000-0000-000000000000"

struct nm_config_template {
    const char *driver;
    const char *name;        /* the provider's name in nodemgr.conf */
    const char *types[3];    /* machine types with 2, 8 and 32 CPUs, and 4 GB per CPU */
    const char *examples[8]; /* example options, as KEY=VALUE */
};

static const nm_config_template_t templates[] = {
    {"ec2",
     "aws",
     {"m6i.large", "m6i.2xlarge", "m6i.8xlarge"},
     {"region=us-east-1", "credentials=role", "image=ami-0123456789abcdef0",
      "subnets=subnet-0123456789abcdef0", "security_groups=sg-0123456789abcdef0"}},
    {"gce",
     "gcp",
     {"n2-standard-2", "n2-standard-8", "n2-standard-32"},
     {"project=my-project", "region=us-central1", "zones=us-central1-a,us-central1-b",
      "image=projects/my-project/global/images/slurm-node", "subnet=default"}},
    {"azure",
     "azure",
     {"Standard_D2s_v5", "Standard_D8s_v5", "Standard_D32s_v5"},
     {("subscription=" EXAMPLE_UUID), "resource_group=slurm-nodes", "region=westeurope",
      "image=/subscriptions/.../images/slurm-node", "subnet=/subscriptions/.../subnets/nodes",
      "ssh_key=ssh-rsa AAAA..."}},
    {"openstack",
     "openstack",
     {"small", "medium", "large"},
     {"cloud=my-cloud", "image=" EXAMPLE_UUID, "network=" EXAMPLE_UUID}},
    {"exec",
     "site",
     {"small", "medium", "large"},
     {"create=/usr/local/bin/my-cloud", "list=/usr/local/bin/my-cloud",
      "destroy=/usr/local/bin/my-cloud", "instance_id=cloud-init query instance_id"}},
    {"local", "local", {"small", "medium", "large"}, {NULL}},
    {},
};

const nm_config_template_t *nm_config_template_find_driver_template(const char *name,
                                                                    GError **error)
{
    g_autoptr(GPtrArray) candidates = g_ptr_array_new();
    for (const nm_config_template_t *template = templates; template->driver; template++) {
        if (!g_ascii_strcasecmp(name, template->driver) ||
            !g_ascii_strcasecmp(name, template->name))
            return template;
        g_ptr_array_add(candidates, (char *)template->driver);
    }
    g_autofree char *suggestion = nm_suggestion_format_message(name, candidates);
    nm_quantity_set_input_error(error, "unknown provider '%s'; %s", name, suggestion);
    return NULL;
}

static char *get_option_key(const char *option)
{
    return g_strndup(option, strcspn(option, "="));
}

static void append_option(GString *output, const nm_option_t *option, const char *value)
{
    bool is_list = option->type == NM_OPTION_STRING_LIST || option->type == NM_OPTION_STRING_MAP;
    g_string_append_printf(output, "%s = %s\"", option->name, is_list ? "[" : "");
    for (; *value; value++) {
        if (is_list && *value == ',')
            g_string_append(output, "\", \"");
        else
            g_string_append_printf(output, "%s%c", strchr("\"\\", *value) ? "\\" : "", *value);
    }
    g_string_append_printf(output, "\"%s;", is_list ? "]" : "");
}

static const nm_option_t *find_option(const nm_driver_t *driver, const char *assignment,
                                      GError **error)
{
    g_autofree char *key = get_option_key(assignment);
    const nm_option_t *option = nm_provider_options_find_option(driver, key);
    if (!strchr(assignment, '=')) {
        nm_quantity_set_input_error(error, "'%s' must be KEY=VALUE", assignment);
        return NULL;
    }
    if (!option) {
        g_autoptr(GPtrArray) candidates = g_ptr_array_new();
        nm_provider_options_list_names(driver, false, candidates);
        g_autofree char *suggestion = nm_suggestion_format_message(key, candidates);
        nm_quantity_set_input_error(error, "%s has no option '%s'; %s", driver->name, key,
                                    suggestion);
    }
    return option;
}

char *nm_config_template_render_provider(const nm_config_template_t *template, char *const *options,
                                         GString *missing_options, GError **error)
{
    const nm_driver_t *driver = nm_registry_find_driver(template->driver);
    g_autoptr(GHashTable) assigned_options = g_hash_table_new(NULL, NULL);
    g_autoptr(GString) output = g_string_new(NULL);
    g_string_printf(output, "    %s = {\n        driver = \"%s\";\n", template->name, driver->name);
    for (; *options; options++) {
        const nm_option_t *option = find_option(driver, *options, error);
        if (!option)
            return NULL;
        g_hash_table_add(assigned_options, (void *)option);
        append_option(g_string_append(output, "        "), option, strchr(*options, '=') + 1);
        g_string_append_c(output, '\n');
    }
    for (const char *const *example = template->examples; *example; example++) {
        const nm_option_t *option = find_option(driver, *example, NULL);
        if (g_hash_table_contains(assigned_options, option))
            continue;
        append_option(g_string_append(output, "        # "), option, strchr(*example, '=') + 1);
        g_string_append(output, option->required ? "  # required\n" : "\n");
        if (option->required)
            g_string_append_printf(missing_options, "%s%s", missing_options->len ? ", " : "",
                                   option->name);
    }
    return g_strconcat(output->str, "    };\n", NULL);
}

/* Appends a random suffix to ClusterName, because many sites use the name "cluster", and two
 * clusters with the same tag would destroy each other's machines. */
static char *generate_cluster_tag(const nm_site_t *site)
{
    g_autofree char *name =
        g_ascii_strdown(nm_site_get_setting(site, "ClusterName") ?: "slurm", -1);
    g_strcanon(name, G_CSET_a_2_z G_CSET_DIGITS, '-');
    return g_strdup_printf("%.24s-%06x", g_ascii_isalnum(*name) ? name : "slurm",
                           g_random_int_range(0, 1 << 24));
}

static char *format_conf_server(const nm_site_t *site)
{
    const char *host =
        nm_site_get_setting(site, "ControlAddr") ?: nm_site_get_setting(site, "ControlMachine");
    NM_EACH (const nm_statement_t, statement, site->statements)
        if (!host && nm_statement_has_key(statement, "SlurmctldHost"))
            host = statement->value;
    host = nm_site_get_setting(site, "SlurmctldAddr") ?: host ?: "localhost";
    g_autofree char *address =
        nm_regex_extract_group(host, "\\((.+)\\)") ?: g_strndup(host, strcspn(host, ","));
    bool is_ipv6 = strchr(address, ':');
    const char *ports = nm_site_get_setting(site, "SlurmctldPort") ?: "6817";
    return g_strdup_printf("%s%s%s:%.*s", is_ipv6 ? "[" : "", address, is_ipv6 ? "]" : "",
                           (int)strcspn(ports, "-"), ports);
}

char *nm_config_template_render_conf(const nm_site_t *site, const char *partition,
                                     const char *provider_group)
{
    g_autofree char *tag = generate_cluster_tag(site);
    g_autofree char *server = format_conf_server(site);
    return g_strdup_printf(
        "# A saved edit takes effect within seconds; an invalid one is ignored.\n"
        "# Validate it with `nodemgr check`. Reference: nodemgr.conf(5).\n\n"
        "# The tag on this cluster's instances. No other nodemgr in the cloud account may have "
        "it.\n"
        "cluster = \"%s\";\n"
        "slurm_user = \"%s\";\n\n"
        "# Where new nodes fetch slurm.conf. Omit it if their image contains slurm.conf.\n"
        "conf_server = \"%s\";\n\n"
        "limits = {\n"
        "    max_nodes = 10;\n"
        "    max_price_per_hour = 5.0;\n"
        "    budget = \"500/month\";   # under a budget, a job needs a time limit\n"
        "    # account_budgets = { default = \"100/month\"; };\n"
        "};\n\n"
        "# The Slurm partitions whose jobs may cause a launch.\n"
        "partitions = { %s = {}; };\n\n"
        "providers = {\n%s};\n",
        tag, nm_site_get_slurm_user(site), server, partition, provider_group);
}

char *nm_config_template_render_sizes(const nm_config_template_t *template)
{
    return g_strdup_printf(
        "# The node sizes that nodemgr may launch. A saved edit takes effect within seconds.\n"
        "# The hourly prices are estimates, and the fleet limits use them: enter your own,\n# or "
        "fetch the cloud's with `nodemgr sizes --import %s`.\n\n"
        "defaults:\n"
        "  idle: auto   # idle timeout: auto (learned, initially 60s) or a duration\n\n"
        "sizes:\n"
        "  - {name: small, type: %s, cpus: 2, memory: 8GB, price: 0.10}\n"
        "  - {name: medium, type: %s, cpus: 8, memory: 32GB, price: 0.40}\n"
        "  - {name: large, type: %s, cpus: 32, memory: 128GB, price: 1.60}\n",
        template->name, template->types[0], template->types[1], template->types[2]);
}
