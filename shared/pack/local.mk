libshared_la_SOURCES += \
	shared/pack/batch.c shared/pack/batch.h \
	shared/pack/candidates.c \
	shared/pack/first_fit.c shared/pack/first_fit.h \
	shared/pack/inventory.c shared/pack/inventory.h \
	shared/pack/pack.c shared/pack/pack.h \
	shared/pack/search.c shared/pack/search.h \
	shared/pack/solver.c shared/pack/solver.h

check_PROGRAMS += tests/unit/test_pack
tests_unit_test_pack_LDADD = $(UNIT_LIBS)
check_PROGRAMS += tests/unit/test_batch
tests_unit_test_batch_LDADD = $(UNIT_LIBS)
