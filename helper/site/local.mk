libhelper_a_SOURCES += \
	helper/site/diagnostics.c helper/site/diagnostics.h \
	helper/site/findings.c helper/site/findings.h \
	helper/site/node_diagnostics.c \
	helper/site/partition_diagnostics.c \
	helper/site/plugin_diagnostics.c helper/site/plugin_diagnostics.h \
	helper/site/scontrol.c helper/site/scontrol.h \
	helper/site/site.c helper/site/site.h

BUILT_SOURCES += helper/site/install_prefix.inc
CLEANFILES += helper/site/install_prefix.inc
helper/site/install_prefix.inc: config.status
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
	printf '#define %s "%s"\n' BIN_DIR '$(bindir)' SBIN_DIR '$(sbindir)' \
		PLUGIN_DIR '$(pkglibdir)' >$@
