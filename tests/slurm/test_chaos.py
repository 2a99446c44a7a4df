"""Checks nodemgr's guarantees on real Slurm under random faults. NODEMGR_CHAOS_MINUTES selects the
long run, with 200 nodes. NODEMGR_CHAOS_SEED repeats a run's random choices, but not its timing."""

import math
import os
import random
import time
from collections import Counter

import pytest
from chaos import DAEMONS, PRICES, RESTART_INJECTORS, TRANSIENT_INJECTORS, Chaos, corrupt_ledger
from harness import wait_until

MINUTES = float(os.environ.get("NODEMGR_CHAOS_MINUTES", 0))
SEED = int(os.environ.get("NODEMGR_CHAOS_SEED", random.randrange(10**6)))
ALL_INJECTORS = TRANSIENT_INJECTORS + RESTART_INJECTORS


def run_short_scenario(chaos):
    chaos.scale_cluster_to_peak(lambda: None)
    for injector in chaos.random.sample(ALL_INJECTORS, len(ALL_INJECTORS)):
        chaos.inject_fault(injector)
        chaos.submit_random_jobs()


def run_long_scenario(chaos):
    """Returns the memory sample taken at 60% of the run. No daemon is restarted after the first
    third, so that a memory leak can accumulate."""
    start_time = time.monotonic()

    def inject_random_fault(injectors):
        chaos.inject_fault(chaos.random.choice(injectors))
        chaos.sample_memory()

    def inject_faults_until(fraction, injectors):
        while time.monotonic() < start_time + fraction * MINUTES * 60:
            chaos.submit_random_jobs()
            inject_random_fault(injectors)

    inject_faults_until(0.1, ALL_INJECTORS + RESTART_INJECTORS)
    chaos.inject_fault(corrupt_ledger)
    chaos.scale_cluster_to_peak(lambda: inject_random_fault(ALL_INJECTORS))
    inject_faults_until(0.33, ALL_INJECTORS + RESTART_INJECTORS)
    chaos.scale_cluster_to_peak(lambda: inject_random_fault(TRANSIENT_INJECTORS))
    inject_faults_until(0.6, TRANSIENT_INJECTORS)
    baseline = chaos.memory_samples[-1]
    chaos.scale_cluster_to_peak(lambda: inject_random_fault(TRANSIENT_INJECTORS))
    inject_faults_until(1, TRANSIENT_INJECTORS)
    return baseline


def verify_job_runs(chaos):
    """Asserts that every job finished, and returns the number of interrupted runs. A run may be
    interrupted only if one of its machines was halted, if slurmctld was killed before saving the
    run's start, or if the run repeated a finished job and this test cancelled it."""
    interrupted_runs = {run for run in chaos.read_job_runs("starts") - chaos.read_job_runs("ends")
                        if float(run[2]) <= chaos.cancelled_after.get(run[0], math.inf)}
    for job, nodes, started in interrupted_runs:
        lost = chaos.halted_nodes & set(
            chaos.sandbox.run_command(["scontrol", "show", "hostnames", nodes]).split())
        assert lost or chaos.is_job_start_unsaved(started), \
            f"job {job}, started at {started}, was terminated on {nodes}"
    assert {job for job, _, _ in chaos.read_job_runs("ends")} == chaos.jobs
    return len(interrupted_runs)


def assert_cloud_invariants(chaos):
    running, peak_count, peak_price = {}, 0, 0
    for event in chaos.sandbox.get_cloud_events():
        if event["verb"] in ("create", "start"):
            running[event["id"]] = PRICES[event["size"]]
        else:
            running.pop(event["id"], None)
        peak_count = max(peak_count, len(running))
        peak_price = max(peak_price, sum(running.values()))
    assert peak_count <= chaos.max_nodes and round(peak_price, 2) <= chaos.max_price
    launch_count = chaos.sandbox.read_log("helper").count(" launch ")
    assert len(chaos.sandbox.get_created_sizes()) <= launch_count
    return f"at most {peak_count} of {chaos.max_nodes} and {peak_price:.2f} of {chaos.max_price}/h"


@pytest.mark.timeout(MINUTES * 60 + 1800 if MINUTES else 400)
def test_autoscaler_loses_no_job_and_leaks_no_instance_under_random_faults(start_sandbox):
    print("seed", SEED)
    chaos = Chaos(start_sandbox, SEED, peak=200 if MINUTES else 6, is_long_run=bool(MINUTES))
    baseline = run_long_scenario(chaos) if MINUTES else run_short_scenario(chaos)
    chaos.clear_faults()
    timeout = 600 if MINUTES else 200
    try:
        wait_until(chaos.repair_jobs_and_check_queue_empty, "the queue to empty", timeout)
    finally:
        chaos.print_unfinished_jobs()
    # A killed slurmctld may restore a deleted node, which then exists without an instance.
    wait_until(lambda: not chaos.sandbox.get_nodes(), "Slurm to have no nodes", timeout)
    chaos.sandbox.wait_for_no_nodes(timeout)
    chaos.sample_memory()

    print(dict(Counter(chaos.injected_faults)))
    print("minute, then MiB of", *DAEMONS)
    for sample in chaos.memory_samples[::5] + chaos.memory_samples[-1:]:
        print(f"{(sample['time'] - chaos.memory_samples[0]['time']) / 60:5.1f}",
              *(f"{sample[daemon]:6.1f}" for daemon in DAEMONS))
    print(f"{len(chaos.jobs)} jobs, {verify_job_runs(chaos)} runs interrupted by injected faults")
    print(f"{chaos.peak_node_count} nodes at the peak;",
          f"{len(chaos.sandbox.get_created_sizes())} instances,", assert_cloud_invariants(chaos))
    for daemon in DAEMONS if baseline else ():
        final_mib = chaos.memory_samples[-1][daemon]
        assert final_mib <= baseline[daemon] * 1.15 + 2, f"the memory use of {daemon} grew"
