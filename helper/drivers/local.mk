libhelper_a_SOURCES += \
	helper/drivers/azure/azure.h \
	helper/drivers/azure/catalog.c \
	helper/drivers/azure/create.c \
	helper/drivers/azure/credentials.c \
	helper/drivers/azure/driver.c \
	helper/drivers/azure/machines.c \
	helper/drivers/ec2/catalog.c \
	helper/drivers/ec2/create.c \
	helper/drivers/ec2/credentials.c \
	helper/drivers/ec2/driver.c \
	helper/drivers/ec2/ec2.h \
	helper/drivers/ec2/instances.c \
	helper/drivers/ec2/profile.c helper/drivers/ec2/profile.h \
	helper/drivers/exec.c \
	helper/drivers/gce/catalog.c \
	helper/drivers/gce/create.c \
	helper/drivers/gce/credentials.c \
	helper/drivers/gce/driver.c \
	helper/drivers/gce/gce.h \
	helper/drivers/gce/instances.c \
	helper/drivers/local/faults.c helper/drivers/local/faults.h \
	helper/drivers/local/local.c helper/drivers/local/local.h \
	helper/drivers/local/machine.c helper/drivers/local/machine.h \
	helper/drivers/openstack/create.c \
	helper/drivers/openstack/driver.c \
	helper/drivers/openstack/keystone.c \
	helper/drivers/openstack/openstack.h \
	helper/drivers/openstack/profile.c \
	helper/drivers/openstack/servers.c \
	helper/drivers/registry.c helper/drivers/registry.h

check_PROGRAMS += tests/unit/test_local
tests_unit_test_local_SOURCES = tests/unit/test_local.c $(RECONCILER_FIXTURE)
tests_unit_test_local_LDADD = $(UNIT_LIBS)

check_PROGRAMS += tests/unit/test_aws_profile
tests_unit_test_aws_profile_LDADD = $(UNIT_LIBS)
