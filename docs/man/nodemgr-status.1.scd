nodemgr-status(1)

# NAME

nodemgr-status - show Slurm's cloud nodes, their cost, and why jobs wait

# SYNOPSIS

*nodemgr-status* [_view_] [_filter_...] [_format_]

# DESCRIPTION

Without a view, it prints an overview: health, nodes by size and state, the hourly
price, spending against the budget, waiting jobs by reason, and the cloud's
latest errors with the next retry. Anyone may run it. Where Slurm has
PrivateData, users see only their own jobs, costs and budgets.

# VIEWS

*-N*, *--nodes*
	Each instance that may still cost money.

*-W*, *--waiting*
	Waiting jobs by user and reason.

*-j*, *--job* _id_
	What was launched for a job, or why nothing was.

*-e*, *--events* [*--limit* _n_]
	Launches, releases and errors, each with its cause.

*--cost* [*--by* size|user|account|job]
	A cost breakdown. These are list prices without network charges, and not
	the invoice.

*--budgets*
	Each budget, with what is granted, spent, committed and available.

*--check*
	Prints OK, or each problem.

# FILTERS

*--size* _sizes_, *-t*, *--state* _states_, *-n*, *--node* _name_
	Only these nodes.

*--reason* _reasons_, *-u*, *--user* _user_
	Only these jobs.

*-A*, *--account* _account_
	Only the jobs, costs or budgets of this account and its descendants.

*--since* _when_, *--until* _when_
	A local date and time such as 2030-01-31T18:00, or a time ago such as 7d.

# FORMATS

*--json*, *--csv*, *-P*, *--parsable*, *--noheader*
	For programs. Colour is used only on a terminal, and not with *NO_COLOR*.

*-w*, *--watch* [*-i*, *--interval* _time_]
	Repeats the view, by default every 2 s.

*--version*
	Prints the version.

# EXIT STATUS

0 on success; 1 when the helper does not respond, or *--check* finds a
problem; and 2 for bad usage.

# SEE ALSO

*nodemgr*(1), *sinfo*(1), and commands.md in @docdir@/docs.
