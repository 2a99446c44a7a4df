# Only tests/fuzz/run builds the fuzz targets, with clang.
fuzz_targets = tests/fuzz/job tests/fuzz/message tests/fuzz/sizes tests/fuzz/conf \
	tests/fuzz/csv tests/fuzz/reply
EXTRA_PROGRAMS += $(fuzz_targets)
.PHONY: fuzz-targets
fuzz-targets: $(BUILT_SOURCES)
	$(MAKE) $(fuzz_targets) tests/cloud/driver_cli

FUZZ_TARGET = tests/fuzz/target.c tests/fuzz/target.h
FUZZ_LINK = -XCClinker -fsanitize=fuzzer -Wl,--wrap=g_intern_string \
	-Wl,--wrap=nm_file_read_config,--wrap=nm_file_check_write_permissions,--wrap=nm_file_check_secret_permissions

tests_fuzz_job_SOURCES = tests/fuzz/job.c plugin/slurm/job_request.c $(FUZZ_TARGET)
tests_fuzz_job_CPPFLAGS = $(AM_CPPFLAGS) $(SLURM_CFLAGS)
tests_fuzz_job_LDADD = $(LDADD) $(SLURM_LIBS) -lslurm
tests_fuzz_job_LDFLAGS = $(FUZZ_LINK)
tests_fuzz_message_SOURCES = tests/fuzz/message.c $(FUZZ_TARGET)
tests_fuzz_message_LDFLAGS = $(FUZZ_LINK)
tests_fuzz_sizes_SOURCES = tests/fuzz/sizes.c $(FUZZ_TARGET)
tests_fuzz_sizes_LDFLAGS = $(FUZZ_LINK)
tests_fuzz_conf_SOURCES = tests/fuzz/conf.c $(FUZZ_TARGET)
tests_fuzz_conf_LDFLAGS = $(FUZZ_LINK)
tests_fuzz_csv_SOURCES = tests/fuzz/csv.c $(FUZZ_TARGET)
tests_fuzz_csv_LDFLAGS = $(FUZZ_LINK)
tests_fuzz_reply_SOURCES = tests/fuzz/reply.c $(FUZZ_TARGET)
tests_fuzz_reply_LDFLAGS = $(FUZZ_LINK) -Wl,--wrap=g_timeout_add \
	-Wl,--wrap=nm_transfer_start_request,--wrap=nm_transfer_cancel_request,--wrap=nm_subprocess_run_program
