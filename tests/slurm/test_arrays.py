"""Tests that nodes for many jobs launch together, and only for jobs that Slurm would run."""

from collections import Counter

import pytest

from harness import assert_stays_true, wait_until

ONE_SIZE = "sizes: [{name: S, cpus: 2, memory: 8GB, price: 0.10, idle: 3s}]"
# Settings that prevent nodes from booting, for tests that check only the launches.
NEVER_BOOTS = {"providers.local.boot_delay": "1h", "timeouts.boot": "2h"}
CPUS = {"S": 2, "S2": 2, "M": 8, "L": 32}


def count_running_jobs(sandbox):
    return Counter(sandbox.get_job_states().values())["RUNNING"]


def test_planner_launches_all_array_nodes_before_first_boot(start_sandbox):
    sandbox = start_sandbox(settings=NEVER_BOOTS)
    sandbox.submit_job("--array=1-100 -c2")
    wait_until(lambda: sum(CPUS[size] for size in sandbox.get_created_sizes()) == 200, "200 CPUs")
    assert_stays_true(lambda: sum(CPUS[size] for size in sandbox.get_created_sizes()) == 200, 3)


def test_planner_launches_nodes_for_1000_exclusive_tasks_before_first_boot(start_sandbox):
    sandbox = start_sandbox(ONE_SIZE, NEVER_BOOTS | {"limits.max_nodes": 1010})
    sandbox.submit_job("--array=1-1000 --exclusive")
    # The local driver creates machines inside the helper, which serves no status until it is done.
    wait_until(lambda: len(sandbox.get_created_sizes()) == 1000, "1000 machines", 240)
    assert_stays_true(lambda: len(sandbox.get_status()["nodes"]) == 1000, 2)


def test_planner_launches_nodes_for_pending_jobs_when_all_nodes_are_busy(start_sandbox):
    sandbox = start_sandbox(ONE_SIZE, {"limits.max_nodes": 12})
    sandbox.wait_for_jobs(sandbox.submit_blocking_job("--array=1-5 --exclusive"), "RUNNING")
    sandbox.wait_for_jobs([sandbox.submit_blocking_job("--exclusive") for _ in range(2)], "RUNNING")
    assert sandbox.get_created_sizes() == ["S"] * 7


@pytest.mark.core
def test_planner_limits_launches_until_array_throttle_is_raised(start_sandbox):
    sandbox = start_sandbox(ONE_SIZE)
    # The 40 task ids form no ranges, so libslurm truncates the formatted task list.
    tasks = ",".join(str(i * i) for i in range(40))
    job = sandbox.submit_blocking_job(f"--array={tasks}%2 -c2")
    wait_until(lambda: count_running_jobs(sandbox) == 2)
    assert_stays_true(lambda: sandbox.get_created_sizes() == ["S"] * 2, 2)
    assert "limited to 2 running tasks" in sandbox.run_command(f"nodemgr-status --job {job}_1521")
    sandbox.run_command(f"scontrol update JobId={job} ArrayTaskThrottle=3")
    wait_until(lambda: count_running_jobs(sandbox) == 3)
    assert sandbox.get_created_sizes() == ["S"] * 3


def test_planner_reaches_max_nodes_without_expanding_million_task_array(start_sandbox):
    sandbox = start_sandbox(ONE_SIZE, NEVER_BOOTS | {"limits.max_nodes": 100})
    job = sandbox.submit_job("--array=1-1000000 -c2")
    wait_until(lambda: len(sandbox.get_status()["nodes"]) == 100, "limits.max_nodes to be reached")
    assert wait_until(
        lambda: sandbox.get_waiting_entry(f"{job}_[101-1000000]"))["reason"] == "node_cap"
    assert "max_nodes" in sandbox.run_command(f"nodemgr-status --job {job}_999999")
