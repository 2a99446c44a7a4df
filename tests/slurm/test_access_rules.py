"""Tests that burst_accounts and the spot rule decide where jobs start, on real Slurm."""

import pytest

from job_kinds import (INTERACTIVE_KINDS, JOB_KINDS, SITE_NODE_NAMES, JobGroup, build_site_conf,
                       occupy_site_nodes, wait_for_idle_nodes)

ONE_SIZE = "sizes: [{name: S, cpus: 8, memory: 32GB, price: 0.4, features: [fast], idle: 1h}]"
# The two warm spot nodes have the lowest Slurm node weight for every job.
SPOT_AND_ON_DEMAND_SIZES = """\
defaults: {cpus: 8, memory: 32GB, features: [fast], idle: 1h}
sizes:
  - {name: preemptible, price: 0.1, spot: true, min: 2, partitions: [cloud, spot_only]}
  - {name: regular, price: 0.4, partitions: [cloud]}
"""
BATCH_KINDS = [kind for kind in JOB_KINDS if kind not in INTERACTIVE_KINDS]


def get_allocated_sizes(sandbox, jobs):
    sizes = {node["name"]: node["size"] for node in sandbox.get_status()["nodes"]}
    return {sizes[name] for name in jobs.get_node_names()}


@pytest.mark.core
def test_burst_accounts_restricts_excluded_jobs_to_site_nodes(start_sandbox):
    sandbox = start_sandbox(ONE_SIZE, {"partitions.cloud.burst_accounts": "physics"},
                            build_site_conf())
    occupy_site_nodes(sandbox, "--account=biology")
    excluded_jobs = JobGroup(sandbox, "excluded", "--account=biology")
    assert all("burst_accounts" in message
               for message in excluded_jobs.wait_for_reason("not_eligible"))
    sandbox.wait_for_jobs(sandbox.submit_job("--account=physics -N2"))

    sandbox.run_sandboxctl("stop", "helper")
    late_jobs = JobGroup(sandbox, "late", "--account=biology", ["batch", "salloc"])
    excluded_jobs.assert_stays_pending()
    sandbox.run_sandboxctl("start", "helper")

    sandbox.unblock_jobs()
    for jobs in excluded_jobs, late_jobs:
        jobs.wait_for_completion()
        assert jobs.get_node_names() <= SITE_NODE_NAMES
    assert sandbox.get_created_sizes() == ["S", "S"]


@pytest.mark.core
def test_spot_rule_admits_only_requeueable_or_spot_requesting_jobs(start_sandbox):
    sandbox = start_sandbox(SPOT_AND_ON_DEMAND_SIZES)
    wait_for_idle_nodes(sandbox, 2)
    for jobs in (JobGroup(sandbox, "requeueable", "", ["batch", "array"]),
                 JobGroup(sandbox, "requested", "--constraint=spot", INTERACTIVE_KINDS),
                 JobGroup(sandbox, "only", "-p spot_only --no-requeue", ["batch"])):
        jobs.wait_for_completion()
        assert get_allocated_sizes(sandbox, jobs) == {"preemptible"}

    for jobs in (JobGroup(sandbox, "no-requeue", "--no-requeue", BATCH_KINDS),
                 JobGroup(sandbox, "interactive", "", INTERACTIVE_KINDS)):
        jobs.wait_for_completion()
        assert get_allocated_sizes(sandbox, jobs) == {"regular"}


@pytest.mark.parametrize("features", ["fast,ondemand,nodemgr_site", "fast,nodemgr_site", "fast"])
def test_spot_rule_allows_site_nodes_for_restricted_jobs(start_sandbox, features):
    sandbox = start_sandbox(SPOT_AND_ON_DEMAND_SIZES.replace("min: 2", "min: 0"),
                            slurm=build_site_conf(features), options=["--no-site-features"])
    with sandbox.pause_launches():
        for jobs in (JobGroup(sandbox, "no-requeue", "--no-requeue", BATCH_KINDS),
                     JobGroup(sandbox, "interactive", "", INTERACTIVE_KINDS)):
            jobs.wait_for_completion()
            assert jobs.get_node_names() <= SITE_NODE_NAMES

    if "ondemand" in features:
        sandbox.wait_for_jobs(sandbox.submit_job("--constraint=ondemand"))
    else:
        assert "ondemand" in sandbox.try_command("nodemgr doctor").stdout
    assert not sandbox.get_created_sizes()
