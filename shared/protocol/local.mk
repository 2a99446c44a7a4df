libshared_la_SOURCES += \
	shared/protocol/client.c shared/protocol/client.h \
	shared/protocol/message.c shared/protocol/message.h
