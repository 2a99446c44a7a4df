"""Tests multiple cloud partitions, and site nodes alongside managed nodes."""

import time

import pytest

from harness import assert_stays_true, wait_until

TWO_PARTITIONS = """\
defaults: {idle: 2s}
sizes:
  - {name: large, partitions: [fast], cpus: 8, memory: 32GB, price: 0.90}
  - {name: small, partitions: [slow], cpus: 2, memory: 8GB, price: 0.10}
"""
SIZES = """\
defaults: {idle: 2s}
sizes:
  - {name: S, cpus: 2, memory: 8GB, price: 0.10}
  - {name: G, cpus: 8, memory: 32GB, gpus: 1, price: 1.00}
"""
HYBRID = [
    "NodeName=own1 CPUs=12 RealMemory=8000",
    "NodeName=other1 CPUs=2 RealMemory=8000",
    "PartitionName=cloud Nodes=own1,nodemgr_in_cloud Default=YES",
    "PartitionName=local Nodes=other1",
]


def test_planner_launches_cheapest_size_for_multi_partition_job(start_sandbox):
    sandbox = start_sandbox(TWO_PARTITIONS)
    assert "maximum available is 2" in sandbox.try_command("sbatch -p slow -c8 --wrap true").stderr
    for options in ("-p fast", "-p fast,slow", "-p slow,fast -c8"):
        sandbox.wait_for_jobs(sandbox.submit_blocking_job(f"{options} --exclusive"), "RUNNING")
    assert sandbox.get_created_sizes() == ["large", "small", "large"]


def test_planner_applies_default_memory_per_partition(start_sandbox):
    sandbox = start_sandbox(TWO_PARTITIONS, slurm=[
        "PartitionName=fast Nodes=nodemgr_in_fast DefMemPerCPU=100",
        "PartitionName=slow Nodes=nodemgr_in_slow DefMemPerCPU=6000"])
    sandbox.wait_for_jobs(sandbox.submit_job("-p fast,slow -c2"), timeout=30)
    assert sandbox.get_created_sizes() == ["large"]


@pytest.mark.core
@pytest.mark.parametrize("slurm, first, second", [
    ([], "--exclusive=user", ""),
    ([], "", "--exclusive=user"),
    (["PartitionName=cloud Nodes=nodemgr_in_cloud Default=YES ExclusiveUser=YES"], "-s", "-s"),
], ids=["running_job", "waiting_job", "partition"])
def test_planner_launches_node_for_second_user_with_exclusive_user(
        start_sandbox, slurm, first, second):
    sandbox = start_sandbox(SIZES, slurm=slurm)
    for user, options in [("daemon", first), ("nobody", second)] * 2:
        sandbox.wait_for_jobs(sandbox.submit_blocking_job(options, user=user), "RUNNING")
    assert sandbox.get_created_sizes() == ["S", "S"]


def test_planner_separates_exclusive_user_jobs_in_one_pass(start_sandbox):
    sandbox = start_sandbox()
    with sandbox.pause_launches():
        jobs = [sandbox.submit_blocking_job("--exclusive=user -c2", user=user)
                for user in ["daemon"] * 4 + ["nobody"] * 2 + ["root"] * 2]
        sandbox.wait_for_reason(jobs[-1], "paused")
    sandbox.wait_for_jobs(jobs, "RUNNING")
    assert sorted(sandbox.get_created_sizes()) == ["M", "S", "S", "S", "S"]


def test_planner_launches_for_higher_priority_tier_first_at_max_nodes(start_sandbox):
    sandbox = start_sandbox(TWO_PARTITIONS, {"limits.max_nodes": 1},
                            ["PartitionName=fast Nodes=nodemgr_in_fast PriorityTier=9"])
    with sandbox.pause_launches():
        low, high = sandbox.submit_job("-p slow"), sandbox.submit_job("-p fast")
        sandbox.wait_for_reason(high, "paused")
    sandbox.wait_for_jobs([low, high])
    assert sandbox.get_created_sizes() == ["large", "small"]


@pytest.mark.core
def test_planner_prefers_site_nodes_and_ignores_unmanaged_partitions(start_sandbox):
    sandbox = start_sandbox(SIZES, slurm=HYBRID)
    # The 10-CPU job fits only the site node, and the submit filter must accept it.
    sandbox.wait_for_jobs([sandbox.submit_blocking_job("-c10"), sandbox.submit_blocking_job("-c2")],
                          "RUNNING")
    sandbox.wait_for_jobs(sandbox.submit_blocking_job("-p local -c2"), "RUNNING")
    site_job = sandbox.submit_job("-p local -c2")
    assert "nodemgr" not in sandbox.try_command("sbatch -p local -c99 --wrap true").stderr
    assert not sandbox.get_created_sizes()

    sandbox.wait_for_jobs(sandbox.submit_job("-c2"))
    assert sandbox.get_created_sizes() == ["S"] and not sandbox.get_waiting_entry(site_job)
    sandbox.wait_for_no_nodes()
    assert {name: node["Weight"] for name, node in sandbox.get_nodes().items()} == {"own1": "1",
                                                                                    "other1": "1"}


def test_planner_restricts_launches_by_burst_after_and_burst_accounts(start_sandbox):
    sandbox = start_sandbox(SIZES, {"partitions.cloud.burst_after": "6s",
                                    "partitions.cloud.burst_accounts": "physics"}, HYBRID)
    sandbox.wait_for_jobs(sandbox.submit_blocking_job("-c12 -A arts"), "RUNNING")
    submitted = time.time()
    denied_job, allowed_job = sandbox.submit_job("-c8 -A arts"), sandbox.submit_job(
        "-c2 -A physics")
    assert "burst_accounts" in sandbox.wait_for_reason(denied_job, "not_eligible")
    sandbox.wait_for_jobs(allowed_job)
    [creation] = sandbox.get_cloud_events("create")
    assert creation["size"] == "S" and float(creation["time"]) >= submitted + 5
    sandbox.unblock_jobs()
    sandbox.wait_for_jobs(denied_job)


def test_node_admission_excludes_cpu_job_from_node_launched_for_gpu_job(start_sandbox):
    sandbox = start_sandbox(SIZES)
    sandbox.set_fault("boot_delay", 4, "S")
    with sandbox.pause_launches():
        jobs = [sandbox.submit_blocking_job("-c2"), sandbox.submit_blocking_job("-c8 --gpus=1")]
        sandbox.wait_for_reason(jobs[1], "paused")
    sandbox.wait_for_jobs(jobs, "RUNNING")
    assert sorted(sandbox.get_created_sizes()) == ["G", "S"]


def test_power_saving_skips_managed_nodes_in_mixed_partition(start_sandbox):
    sandbox = start_sandbox(SIZES, {"defaults.idle": "1h"}, [
        "NodeName=own1 CPUs=12 RealMemory=8000 State=CLOUD",
        "PartitionName=cloud Nodes=own1,nodemgr_in_cloud Default=YES",
        "PartitionName=site Nodes=own1 SuspendTime=2",
        "ResumeProgram=/bin/true", "SuspendProgram=/bin/true", "ResumeTimeout=300"])
    # The 12-CPU job fits only the powered-down site node.
    sandbox.wait_for_jobs(first := sandbox.submit_blocking_job("-c12"), "CONFIGURING")
    sandbox.wait_for_jobs(sandbox.submit_job("-c2"))
    assert sandbox.get_job(first)["NodeList"] == "own1" and sandbox.get_created_sizes() == ["S"]
    assert_stays_true(lambda: all("POWER" not in node["State"]
                                  for name, node in sandbox.get_nodes().items()
                                  if name != "own1"), 4)


@pytest.mark.core
def test_backfill_fills_site_nodes_before_managed_nodes(start_sandbox):
    sandbox = start_sandbox("sizes: [{name: S, cpus: 2, memory: 8GB, price: 0.1, min: 2}]",
                            slurm=["NodeName=own[1-2] CPUs=2 RealMemory=8000 Weight=100",
                                   "PartitionName=cloud Nodes=own[1-2],cloud Default=YES"])
    wait_until(lambda: [node["State"].split("+")[0] for node in sandbox.get_nodes().values()
                        if "DRAIN" not in node["State"]] == ["IDLE"] * 4, "four idle nodes")
    # Use a heterogeneous job, because only the backfill scheduler starts heterogeneous jobs.
    job = sandbox.submit_job("-c2 : -c2",
                             "echo $SLURM_JOB_NODELIST_HET_GROUP_0 $SLURM_JOB_NODELIST_HET_GROUP_1")
    assert wait_until(lambda: (sandbox.work_directory / f"slurm-{job}.out").exists() and
                      sandbox.read_job_output(job)) \
        in ("own1 own2\n", "own2 own1\n")
