libshared_la_SOURCES += \
	shared/plan/candidate.c shared/plan/candidate.h \
	shared/plan/cordon.c shared/plan/cordon.h \
	shared/plan/exclusive_user.c shared/plan/exclusive_user.h \
	shared/plan/free_resources.c shared/plan/free_resources.h \
	shared/plan/job_backoff.c shared/plan/job_backoff.h \
	shared/plan/launch_deferral.c shared/plan/launch_deferral.h \
	shared/plan/offer_inventory.c shared/plan/offer_inventory.h \
	shared/plan/offer_selection.c \
	shared/plan/pass.c shared/plan/pass.h \
	shared/plan/placement_search.c shared/plan/placement_search.h \
	shared/plan/plan.c shared/plan/plan.h \
	shared/plan/predictive_launch.c shared/plan/predictive_launch.h \
	shared/plan/priority_drain.c shared/plan/priority_drain.h \
	shared/plan/provision.c shared/plan/provision.h \
	shared/plan/queue.c shared/plan/queue.h \
	shared/plan/rehearsal.c shared/plan/rehearsal.h \
	shared/plan/request_variants.c shared/plan/request_variants.h \
	shared/plan/static_capacity.c shared/plan/static_capacity.h \
	shared/plan/task_distribution.c shared/plan/task_distribution.h
