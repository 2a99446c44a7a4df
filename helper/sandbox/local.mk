libhelper_a_SOURCES += \
	helper/sandbox/files.c \
	helper/sandbox/isolate.c \
	helper/sandbox/sandbox.h \
	helper/sandbox/slurm_conf.c
EXTRA_DIST += helper/sandbox/demo.sh helper/sandbox/machine.sh helper/sandbox/sandboxctl.sh \
	helper/sandbox/start.sh
