libhelper_a_SOURCES += \
	helper/config/budgets.c helper/config/budgets.h \
	helper/config/catalog.c helper/config/catalog.h \
	helper/config/catalog_selector.c helper/config/catalog_selector.h \
	helper/config/conf.c helper/config/conf.h \
	helper/config/config.c helper/config/config.h \
	helper/config/inline_sizes.c \
	helper/config/keys.c helper/config/keys.h \
	helper/config/offer.c helper/config/offer.h \
	helper/config/offer_builder.c helper/config/offer_builder.h \
	helper/config/price_check.c helper/config/price_check.h \
	helper/config/provider_options.c helper/config/provider_options.h \
	helper/config/size_spec.c helper/config/size_spec.h \
	helper/config/sizes.c helper/config/sizes.h

check_PROGRAMS += tests/unit/test_config
tests_unit_test_config_LDADD = $(UNIT_LIBS)
