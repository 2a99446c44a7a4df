libshared_la_SOURCES += \
	shared/cluster/cluster_node.c shared/cluster/cluster_node.h \
	shared/cluster/cluster_state.c shared/cluster/cluster_state.h \
	shared/cluster/health.c shared/cluster/health.h \
	shared/cluster/node_reason.h \
	shared/cluster/scale_down.c shared/cluster/scale_down.h
