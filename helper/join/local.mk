libhelper_a_SOURCES += \
	helper/join/join.c helper/join/join.h
EXTRA_DIST += helper/join/join.sh
