libshared_la_SOURCES += \
	shared/base/arena.c shared/base/arena.h \
	shared/base/cache.c shared/base/cache.h \
	shared/base/containers.h \
	shared/base/error.h \
	shared/base/schema.c shared/base/schema.h \
	shared/base/timer.h
