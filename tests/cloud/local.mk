noinst_PROGRAMS += tests/cloud/driver_cli
