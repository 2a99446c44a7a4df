libhelper_a_SOURCES += \
	helper/commands/doctor/command.c \
	helper/commands/doctor/fleet.c helper/commands/doctor/fleet.h \
	helper/commands/doctor/launch_test.c helper/commands/doctor/launch_test.h \
	helper/commands/doctor/slurm.c helper/commands/doctor/slurm.h
