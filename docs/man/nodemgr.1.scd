nodemgr(1)

# NAME

nodemgr - set up, check and manage Slurm's cloud nodes

# SYNOPSIS

*nodemgr* _command_ [_option_...]

# DESCRIPTION

nodemgr reads Slurm's queue, launches the cheapest cloud nodes that run it, and
releases them when they are idle. *nodemgr* _command_ *--help* lists a command's
options, and *nodemgr-status*(1) shows the fleet.

# SETTING UP

*setup* [_provider_ [_key_=_value_...]] [*--partition* _name_] [*--config* _file_]
	Writes a first nodemgr.conf and sizes.yaml for *ec2*, *gce*, *azure*,
	*openstack* or *exec*, and prints the lines that slurm.conf needs. It
	overwrites nothing. Without a provider, it only prints the lines.

*doctor* [*--launch* _size_]
	Checks Slurm, the plugin, the helper, the providers and the fleet limits,
	and prints a fix for each finding. With *--launch*, it instead launches
	one instance, waits for it to join Slurm, and destroys it.

*check*
	Checks the configuration files, lists the budgets, and questions a price
	that is far from those of similar sizes.

*sizes* [*--import* _provider_ [*--output* _file_]]
	Lists the sizes, or fetches a provider's catalog.

# DRY RUNS

*plan* [*--queue* _file_]
	Shows what would be launched for a queue, or for the live cluster.

*simulate* *--trace* _file_ [*--html* _file_]
	Shows what a job log would cost, and how long its jobs would wait.

*sandbox* [*--* _command_...]
	Runs a command or a shell on a private, throwaway Slurm cluster. Needs root.

# ADMINISTRATION

These are for root and Slurm's user. None of them ends a job.

*pause* [_reason_], *resume*
	Pause launches; resume them, and clear every backoff.

*hold* _name_ *--cpus* _n_ *--count* _n_ *--for* _time_, *hold --release* _name_
	Keep capacity ready without a job; release it.

*keep* [*--undo*] _node_...
	Protects a node from deletion, for debugging. It is still billed.

*retire* _node_...
	Drains a node, and destroys it once it is empty.

*grant* _amount_ [*--account* _account_ | *--user* _user_] [*--undo*]
	Adds to one budget until its day or month ends; *--undo* revokes that
	much of its grants.

*reprice* _size_ _price_ [*--since* _when_] [*--until* _when_]
	Corrects the hourly price recorded for all offers of a size, and the
	spending that follows from it.

*wind-down* [*--no-wait*] [*--timeout* _time_]
	Pauses launches, releases every node as its jobs end, and restores every
	job that nodemgr edited.

# COMMON OPTIONS

For *doctor*, *check*, *sizes*, *plan* and *simulate*:

*--config* _file_, *--sizes* _file_
	Read these in place of the site's files.

*--set* _key_=_value_
	Overrides a key of nodemgr.conf, by its dotted path.

*--json*
	Prints JSON.

# ENVIRONMENT

*NODEMGR_CONF*
	In place of /etc/nodemgr/nodemgr.conf.

*NODEMGR_SOCKET*
	In place of /run/nodemgr/helper.sock.

*SLURM_CONF*
	In place of /etc/slurm/slurm.conf.

# EXIT STATUS

0 on success, 1 on failure, and 2 for bad usage or input.

# SEE ALSO

*nodemgr-status*(1), *nodemgr.conf*(5), *nodemgr-helper*(8), and the manual in
@docdir@.
