pkglib_LTLIBRARIES = job_submit_nodemgr.la
job_submit_nodemgr_la_SOURCES = \
	plugin/slurm/job_request.c \
	plugin/submit/admission_hook.c plugin/submit/admission_hook.h \
	plugin/submit/entry.c \
	plugin/submit/submit_hook.c plugin/submit/submit_hook.h \
	plugin/submit/supervisor.c plugin/submit/supervisor.h \
	plugin/submit/worker_process.c plugin/submit/worker_process.h \
	plugin/worker/policy_cache.c
job_submit_nodemgr_la_CPPFLAGS = $(AM_CPPFLAGS) $(SLURM_CFLAGS)
# Not linked to libslurm: slurmctld has its own copy, and a second would have separate state.
job_submit_nodemgr_la_LIBADD = libshared.la -ldl
# The supervisor thread outlives fini(), so its code must stay mapped.
job_submit_nodemgr_la_LDFLAGS = -module -avoid-version -pthread -Wl,-z,nodelete

# The plugin runs the worker from its own directory. Both are built for one Slurm version.
workerexecdir = $(pkglibdir)
workerexec_PROGRAMS = nodemgr-worker
nodemgr_worker_SOURCES = \
	plugin/slurm/free.c plugin/slurm/free.h \
	plugin/slurm/job_request.c plugin/slurm/job_request.h \
	plugin/slurm/libslurm.h \
	plugin/snapshot/builder.c plugin/snapshot/builder.h \
	plugin/snapshot/job_partitions.c \
	plugin/snapshot/jobs.c \
	plugin/snapshot/limits.c plugin/snapshot/limits.h \
	plugin/snapshot/load.c plugin/snapshot/load.h \
	plugin/snapshot/node_cache.c plugin/snapshot/node_cache.h \
	plugin/snapshot/nodes.c \
	plugin/snapshot/partitions.c \
	plugin/snapshot/payers.c plugin/snapshot/payers.h \
	plugin/snapshot/referenced_nodes.c \
	plugin/worker/controller.c plugin/worker/controller.h \
	plugin/worker/cooldown.h \
	plugin/worker/crash_handler.c plugin/worker/crash_handler.h \
	plugin/worker/debounce.c plugin/worker/debounce.h \
	plugin/worker/event_loop.c plugin/worker/event_loop.h \
	plugin/worker/job_cost_writer.c plugin/worker/job_cost_writer.h \
	plugin/worker/job_update.c plugin/worker/job_update.h \
	plugin/worker/main.c \
	plugin/worker/parent_channel.c plugin/worker/parent_channel.h \
	plugin/worker/pass.c plugin/worker/pass.h \
	plugin/worker/policy_cache.c plugin/worker/policy_cache.h \
	plugin/worker/slurm_update.c plugin/worker/slurm_update.h \
	plugin/worker/watchdog.c plugin/worker/watchdog.h
nodemgr_worker_CPPFLAGS = $(AM_CPPFLAGS) $(SLURM_CFLAGS)
nodemgr_worker_LDADD = libshared.la $(SLURM_LIBS) -lslurm

check_PROGRAMS += tests/unit/test_debounce
tests_unit_test_debounce_SOURCES = tests/unit/test_debounce.c plugin/worker/debounce.c
tests_unit_test_debounce_LDADD = $(UNIT_LIBS)
