libhelper_a_SOURCES += \
	helper/base/csv_reader.c helper/base/csv_reader.h \
	helper/base/files.c helper/base/files.h \
	helper/base/format.c helper/base/format.h \
	helper/base/json_output.c helper/base/json_output.h \
	helper/base/locale_number.c helper/base/locale_number.h \
	helper/base/output.c helper/base/output.h \
	helper/base/program.c helper/base/program.h \
	helper/base/quantity.c helper/base/quantity.h \
	helper/base/suggestion.c helper/base/suggestion.h \
	helper/base/table.c helper/base/table.h \
	helper/base/value.c helper/base/value.h \
	helper/base/value_libconfig.c \
	helper/base/value_yaml.c
