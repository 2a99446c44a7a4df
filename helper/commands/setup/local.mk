libhelper_a_SOURCES += \
	helper/commands/setup/command.c \
	helper/commands/setup/config_template.c helper/commands/setup/config_template.h
