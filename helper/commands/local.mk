libhelper_a_SOURCES += \
	helper/commands/check.c \
	helper/commands/commands.h \
	helper/commands/config_options.c helper/commands/config_options.h \
	helper/commands/grant.c \
	helper/commands/helper_client.c helper/commands/helper_client.h \
	helper/commands/hold/command.c \
	helper/commands/hold/list.c helper/commands/hold/list.h \
	helper/commands/keep.c \
	helper/commands/pause.c \
	helper/commands/plan/command.c \
	helper/commands/plan/queue_file.c helper/commands/plan/queue_file.h \
	helper/commands/reprice.c \
	helper/commands/sandbox.c \
	helper/commands/resume.c \
	helper/commands/retire.c \
	helper/commands/simulate.c \
	helper/commands/sizes/catalog_import.c helper/commands/sizes/catalog_import.h \
	helper/commands/sizes/command.c \
	helper/commands/wind_down.c

bin_PROGRAMS += nodemgr nodemgr-status
nodemgr_SOURCES = helper/commands/main.c
nodemgr_status_SOURCES = \
	helper/commands/status/budgets.c \
	helper/commands/status/fetch.c \
	helper/commands/status/history.c \
	helper/commands/status/job.c \
	helper/commands/status/lists.c \
	helper/commands/status/main.c \
	helper/commands/status/overview.c \
	helper/commands/status/summaries.c \
	helper/commands/status/view.h
