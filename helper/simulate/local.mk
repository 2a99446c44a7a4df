libhelper_a_SOURCES += \
	helper/simulate/baselines.h \
	helper/simulate/budget_usage.c helper/simulate/budget_usage.h \
	helper/simulate/fake_cloud.c helper/simulate/fake_cloud.h \
	helper/simulate/html_report.c helper/simulate/html_report.h \
	helper/simulate/ideal_cost.c \
	helper/simulate/placement.c helper/simulate/placement.h \
	helper/simulate/power_saving.c \
	helper/simulate/replay.c helper/simulate/replay.h \
	helper/simulate/sacct.c \
	helper/simulate/simulation.c helper/simulate/simulation.h \
	helper/simulate/slurm_model.c helper/simulate/slurm_model.h \
	helper/simulate/trace.c helper/simulate/trace.h \
	helper/simulate/trace_job.h

EXTRA_PROGRAMS += tests/bench/step_scale
