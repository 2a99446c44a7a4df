nodemgr.conf(5)

# NAME

nodemgr.conf, sizes.yaml - the configuration of nodemgr

# DESCRIPTION

Both files are in /etc/nodemgr. *nodemgr setup* writes them, and *nodemgr check*
validates them. A saved edit takes effect within seconds, and a broken one leaves the
last good configuration active. Amounts and times need a unit, such as 8GB or
90s.

This page has the main keys. All are in configuration.md and sizes.md, and each
provider's in its own guide, in @docdir@/docs.

# NODEMGR.CONF

The syntax is libconfig's.

```
cluster = "research";
limits = { max_nodes = 10; budget = "500/month"; };
providers = {
    aws = {
        driver = "ec2";
        region = "us-east-1";
        credentials = "role";
        image = "ami-0123456789abcdef0";
        subnets = ["subnet-0123456789abcdef0"];
    };
};
```

*cluster*
	The tag on this cluster's instances. No other nodemgr in the cloud account
	may have it.

*slurm_user*
	Slurm's SlurmUser, who may send the helper fleet updates and admin commands.

*conf_server*
	The host and port from which new nodes fetch slurm.conf.

*limits*
	*max_nodes*, *max_price_per_hour*, *max_job_price_per_hour* and *budget*. A
	provider that costs money needs one of the first two.

*limits.account_budgets*, *limits.user_budgets*
	A budget for each name, such as *physics = "200/month";*, and *default* for
	each of the rest. Under any budget, a job needs a time limit.

*partitions*
	A group for each Slurm partition whose jobs may cause a launch.

*providers*
	A group for each cloud account and region, with its *driver* and that
	driver's options.

# SIZES.YAML

```
defaults: {idle: 60s}
sizes:
  - {name: small, type: m6i.large, cpus: 2, memory: 8GB, price: 0.096}
```

*name*, *cpus*, *memory*, *price*
	Required. The price is per hour.

*type*
	The provider's name for the machine.

*gpus*, *disk*, *features*, *spot*
	What else its nodes have.

*min*, *max*, *idle*
	The minimum and maximum node counts, and the idle timeout.

# SEE ALSO

*nodemgr*(1), *nodemgr-helper*(8), *slurm.conf*(5)
