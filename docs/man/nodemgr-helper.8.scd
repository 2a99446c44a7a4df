nodemgr-helper(8)

# NAME

nodemgr-helper - create and destroy the instances that Slurm's queue needs

# SYNOPSIS

*nodemgr-helper* [*--config* _file_] [*--sizes* _file_] [*--set* _key_=_value_]...

# DESCRIPTION

The helper runs beside slurmctld, as the user *nodemgr*, from
*nodemgr-helper.service*. It applies fleet updates from the plugin in slurmctld,
enforces the fleet limits, calls the clouds, and keeps the ledger. It stays in
the foreground and logs to standard error, which the journal collects.

It may be stopped at any time. Jobs keep running, but nothing is launched or
released, and instances are still billed.

# SIGNALS

*SIGHUP*
	Reads the configuration at once. A saved edit is noticed without it.

*SIGTERM*, *SIGINT*
	Terminate the helper.

# FILES

/etc/nodemgr/nodemgr.conf, /etc/nodemgr/sizes.yaml
	See *nodemgr.conf*(5).

/etc/nodemgr/environment
	Variables for the service, such as credentials or a proxy. Only root needs
	to read it.

/var/lib/nodemgr/ledger.db
	Instances, spending and history.

/run/nodemgr/helper.sock
	The socket for the plugin and the commands.

# SEE ALSO

*nodemgr*(1), *nodemgr-status*(1), *slurmctld*(8), and install.md in
@docdir@/docs.
