"""Tests how nodemgr interprets the job time limits that Slurm reports."""

import time

import pytest
from harness import wait_until

ONE_SIZE = "sizes: [{name: S, cpus: 2, memory: 8GB, price: 1, idle: 1s}]"
SHORT_CLOUD = "PartitionName=cloud Nodes=cloud MaxTime=60 Default=YES"


def test_budget_blocks_launch_when_time_limit_cost_exceeds_it(start_sandbox):
    wait_until(lambda: time.gmtime().tm_mon == time.gmtime(time.time() + 300).tm_mon,
               "at least 300 s to remain in the budget's month", timeout=310)
    sandbox = start_sandbox(ONE_SIZE, {"limits.budget": "0.05/month"})
    for job in sandbox.submit_job("-t 10:00:00 --time-min=1"), sandbox.submit_job("-t 365-0"):
        sandbox.wait_for_reason(job, "budget")
    assert not sandbox.get_created_sizes()


def test_planner_skips_job_above_max_time_unless_time_min_fits(start_sandbox):
    sandbox = start_sandbox(ONE_SIZE, slurm=[SHORT_CLOUD])
    for job in sandbox.submit_job("-t UNLIMITED"), sandbox.submit_job("-t 999-0"):
        assert "MaxTime" in sandbox.wait_for_reason(job, "slurm_limit")
    assert not sandbox.get_created_sizes()
    sandbox.wait_for_jobs(sandbox.submit_job("-t 120 --time-min=30"))


@pytest.mark.parametrize("partitions, tier", [("cloud,own", 1), ("own,cloud", 2)])
def test_planner_accepts_job_without_time_limit_under_shorter_max_time(
        start_sandbox, partitions, tier):
    sandbox = start_sandbox(ONE_SIZE, slurm=[f"{SHORT_CLOUD} PriorityTier={tier}",
                                             "NodeName=own1 CPUs=1 RealMemory=1000",
                                             "PartitionName=own Nodes=own1 MaxTime=7-0",
                                             "SchedulerParameters=bf_interval=30"])
    sandbox.wait_for_jobs(sandbox.submit_blocking_job("-p own"), "RUNNING")
    sandbox.wait_for_jobs(sandbox.submit_job(f"-p {partitions}"))
    assert sandbox.get_created_sizes() == ["S"]
