#include "helper/drivers/registry.h"

#include "helper/drivers/local/local.h"

extern const nm_driver_t nm_ec2_driver;
extern const nm_driver_t nm_exec_driver;
extern const nm_driver_t nm_gce_driver;
extern const nm_driver_t nm_azure_driver;
extern const nm_driver_t nm_openstack_driver;

const nm_driver_t *const nm_drivers[] = {
    &nm_ec2_driver,   &nm_gce_driver, &nm_azure_driver, &nm_openstack_driver, &nm_exec_driver,
    &nm_local_driver, NULL,
};

const nm_driver_t *nm_registry_find_driver(const char *name)
{
    for (const nm_driver_t *const *driver = nm_drivers; *driver; driver++)
        if (g_str_equal((*driver)->name, name))
            return *driver;
    return NULL;
}
