"""Tests capacity and quota errors, node failures and spot interruptions on real Slurm."""

import pytest
from harness import assert_stays_true, wait_until

ONLY_M = "sizes: [{name: M, cpus: 8, memory: 32GB, price: 0.36, idle: 2s}]"


def get_event_causes(sandbox, event_name):
    return [event["cause"] for event in sandbox.get_events(event_name)]


def test_planner_falls_back_within_max_price_factor_on_capacity_error(start_sandbox):
    sandbox = start_sandbox(settings={"backoff.capacity": "2s"})
    sandbox.set_fault("capacity", 0, "S")
    first = sandbox.submit_blocking_job("-c2")
    sandbox.wait_for_jobs(first, "RUNNING")
    assert sandbox.get_created_sizes() == ["S2"]

    sandbox.set_fault("capacity", 0, "S2")
    second = sandbox.submit_job("-c2")
    dependent = sandbox.submit_job(f"-c2 --dependency=afterok:{second}")
    assert "max_price_factor" in sandbox.wait_for_reason(second, "capacity")
    sandbox.set_fault("capacity", "off", "S")
    sandbox.wait_for_jobs([second, dependent])
    assert set(sandbox.get_created_sizes()) == {"S", "S2"}
    assert sandbox.get_job(second)["Restarts"] == "0"
    assert f"job {first}" in get_event_causes(sandbox, "launch")


def test_planner_launches_nodes_for_other_jobs_after_gang_quota_error(start_sandbox):
    sandbox = start_sandbox(ONLY_M, {"backoff.capacity": "3s"})
    sandbox.set_fault("quota_cpus", 12)
    multinode_job = sandbox.submit_job("-N2 --exclusive")
    sandbox.wait_for_reason(multinode_job, "quota")
    sandbox.wait_for_jobs(sandbox.submit_job())
    wait_until(lambda: len(get_event_causes(sandbox, "backoff")) >= 2, "a second attempt")
    assert sandbox.get_created_sizes() == ["M"]
    sandbox.set_fault("quota_cpus", "off")
    sandbox.wait_for_jobs(multinode_job)
    sandbox.wait_for_no_nodes()


def test_planner_uses_observed_memory_and_threads_after_undersized_launch(start_sandbox):
    sandbox = start_sandbox()
    sandbox.set_fault("real_memory", 7500, "S")
    sandbox.set_fault("real_threads", 2)
    sandbox.wait_for_jobs(sandbox.submit_job("--mem=7700 --constraint='S|M'"))
    sandbox.wait_for_no_nodes()
    sandbox.run_sandboxctl("restart", "helper")
    sandbox.wait_for_jobs(sandbox.submit_job("--mem=7700 --constraint='S|M'"))
    assert sandbox.get_created_sizes() == ["S", "M", "M"]
    assert "7500" in get_event_causes(sandbox, "learn")[0]
    assert "7500" in sandbox.run_command("nodemgr sizes --json")


@pytest.mark.parametrize("fault, value, options, expected_error", [
    ("real_cpus", 4, "-c8", "it has 4 CPUs, and size M declares 8"),
    ("real_gpus", 0, "--gpus=1", "it has 0 GPUs, and size G declares 1"),
], ids=["cpus", "gpus"])
def test_circuit_breaker_opens_on_undersized_node(
        start_sandbox, fault, value, options, expected_error):
    sandbox = start_sandbox(settings={"backoff.breaker_failures": 2})
    sandbox.set_fault(fault, value)
    job = sandbox.submit_job(f"{options} --constraint='M|G'")
    assert expected_error in sandbox.wait_for_reason(job, "boot_failures")
    sandbox.wait_for_no_nodes()
    assert len(sandbox.get_created_sizes()) <= 3


@pytest.mark.core
def test_circuit_breaker_opens_on_hung_boots_until_backoff_expires(start_sandbox):
    sandbox = start_sandbox(ONLY_M, {"timeouts.boot": "6s", "backoff.breaker": "4s",
                                     "backoff.breaker_failures": 2})
    sandbox.set_fault("hung_boots", 2)
    job = sandbox.submit_job("-c8")
    assert "never registered" in sandbox.wait_for_reason(job, "boot_failures")
    sandbox.wait_for_jobs(job)
    sandbox.wait_for_no_nodes()
    assert not sandbox.get_status()["backoffs"]


def test_circuit_breaker_opens_on_simultaneous_boot_failures(start_sandbox):
    """Instances that are launched in one pass have the same boot deadline, so one pass records both
    boot failures. limits.max_nodes leaves no capacity for a replacement, whose boot would reset the
    failure count."""
    sandbox = start_sandbox(ONLY_M, {"timeouts.boot": "6s", "backoff.breaker": "1h",
                                     "backoff.breaker_failures": 2, "limits.max_nodes": 2})
    sandbox.set_fault("hung_boots", 2)
    with sandbox.pause_launches():
        jobs = [sandbox.submit_job("-c8") for _ in range(2)]
        sandbox.wait_for_reason(jobs[-1], "paused")
    for job in jobs:
        assert "never registered" in sandbox.wait_for_reason(job, "boot_failures")
    sandbox.wait_for_no_nodes()
    first_release, second_release = sandbox.get_events("release")
    assert first_release["at"] == second_release["at"]
    assert len(sandbox.get_events("backoff")) == 1
    assert sandbox.get_created_sizes() == ["M", "M"]

    sandbox.run_command("nodemgr resume")
    sandbox.wait_for_jobs(jobs)
    sandbox.wait_for_no_nodes()
    assert not sandbox.get_status()["backoffs"]


def test_health_check_retires_node_and_counts_failure_on_prolog_error(start_sandbox):
    sandbox = start_sandbox(ONLY_M, {"timeouts.drain": "3s", "backoff.breaker_failures": 1},
                            slurm=["Prolog=/bin/false",
                                   "SchedulerParameters=nohold_on_prolog_fail"])
    sandbox.submit_job()
    wait_until(lambda: get_event_causes(sandbox, "backoff"), "the breaker to open")
    sandbox.wait_for_no_nodes()
    assert "Prolog error" in get_event_causes(sandbox, "release")[0]
    assert sandbox.get_created_sizes() == ["M"]


@pytest.mark.core
def test_planner_launches_another_offer_after_spot_interruption(start_sandbox):
    sandbox = start_sandbox("""
        sizes:
          - {name: S, cpus: 2, memory: 8GB, price: 0.10, spot: true, idle: 2s}
          - {name: S2, cpus: 2, memory: 8GB, price: 0.12, idle: 2s}
    """)
    sandbox.wait_for_jobs(sandbox.submit_job("--constraint=ondemand"))
    sandbox.wait_for_no_nodes()
    job = sandbox.submit_blocking_job("--exclusive")
    sandbox.wait_for_jobs(job, "RUNNING")
    node = sandbox.get_job(job)["NodeList"]
    assert "spot" in sandbox.get_nodes()[node]["AvailableFeatures"].split(",")
    sandbox.run_sandboxctl("notice", node)
    wait_until(lambda: "DRAIN" in sandbox.get_nodes()[node]["State"],
               "the notice to drain the node")
    assert_stays_true(lambda: sandbox.get_job(job)["JobState"] == "RUNNING", 1)

    sandbox.set_fault("capacity", 0, "S")
    sandbox.run_sandboxctl("halt", node)
    # The 100 s timeout is below Slurm's default requeue delay of 121 s.
    wait_until(lambda: sandbox.get_job(job).get("NodeList") not in (node, "(null)", ""),
               "a restart", 100)
    sandbox.unblock_jobs()
    sandbox.wait_for_jobs(job)
    sandbox.wait_for_no_nodes_after_requeue()
    assert sandbox.get_created_sizes() == ["S2", "S", "S2"]
    assert sandbox.get_job(job)["Restarts"] == "1"
