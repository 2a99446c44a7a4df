ACLOCAL_AMFLAGS = -I .aux

# EL9's GLib. With the API of 2.56, g_clear_pointer calls functions through the wrong type.
AM_CPPFLAGS = -I$(top_srcdir) -D_GNU_SOURCE \
	-DGLIB_VERSION_MIN_REQUIRED=GLIB_VERSION_2_68 -DGLIB_VERSION_MAX_ALLOWED=GLIB_VERSION_2_68 \
	$(SHARED_CFLAGS) $(HELPER_CFLAGS)
# slurmctld exports names such as error and list_create, so ours stay hidden.
AM_CFLAGS = -std=c23 -Wall -Wextra -Wshadow $(WERROR) -fvisibility=hidden

noinst_LTLIBRARIES = libshared.la
libshared_la_SOURCES =
libshared_la_LIBADD = $(SHARED_LIBS) -lm

noinst_LIBRARIES = libhelper.a
libhelper_a_SOURCES =

LDADD = libhelper.a libshared.la $(HELPER_LIBS) -lcsv
UNIT_LIBS = $(LDADD) $(CMOCKA_LIBS)

bin_PROGRAMS =
noinst_PROGRAMS =
check_PROGRAMS =
EXTRA_PROGRAMS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = README.md CHANGELOG.md quickstart .ci conf debian docs
TESTS = $(check_PROGRAMS)

include conf/local.mk
include shared/base/local.mk
include shared/model/local.mk
include shared/protocol/local.mk
include shared/resources/local.mk
include shared/policy/local.mk
include shared/pack/local.mk
include shared/cluster/local.mk
include shared/plan/local.mk
include shared/submit/local.mk
include shared/step/local.mk
include plugin/local.mk
include helper/base/local.mk
include helper/http/local.mk
include helper/providers/local.mk
include helper/drivers/local.mk
include helper/config/local.mk
include helper/ledger/local.mk
include helper/api/local.mk
include helper/reconciler/local.mk
include helper/join/local.mk
include helper/site/local.mk
include helper/simulate/local.mk
include helper/sandbox/local.mk
include helper/daemon/local.mk
include helper/commands/local.mk
include helper/commands/doctor/local.mk
include helper/commands/setup/local.mk
include tests/fixtures/local.mk
include tests/cloud/local.mk
include tests/faults/local.mk
include tests/fuzz/local.mk
