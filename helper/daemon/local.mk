libhelper_a_SOURCES += \
	helper/daemon/daemon.c helper/daemon/daemon.h \
	helper/daemon/dns_publisher.c helper/daemon/dns_publisher.h \
	helper/daemon/handlers.c helper/daemon/handlers.h \
	helper/daemon/http_server.c helper/daemon/http_server.h \
	helper/daemon/log.c helper/daemon/log.h \
	helper/daemon/metrics.c helper/daemon/metrics.h \
	helper/daemon/reloader.c helper/daemon/reloader.h \
	helper/daemon/server.c helper/daemon/server.h

bin_PROGRAMS += nodemgr-helper
nodemgr_helper_SOURCES = helper/daemon/main.c
