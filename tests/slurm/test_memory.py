"""Tests that the plugin frees the fields of Slurm's RPC responses that libslurm's free functions
leak."""

import pytest
from harness import wait_until


@pytest.fixture
def populated_sandbox(start_sandbox):
    sandbox = start_sandbox(slurm=["NodeName=own[1-2] RealMemory=1000",
                                   "PartitionName=site Nodes=own[1-2]"])
    preference, text = "|".join("S" * 450), "x" * 1000
    sandbox.run_command(
        f"for _ in $(seq 200); do sbatch -Q -H --prefer='{preference}' --wrap true; done;"
        f"scontrol update JobId=$(seq -s, 200) AdminComment={text};"
        f"scontrol update NodeName=own1 Comment={text * 50} Extra={text * 50};"
        "scontrol create Reservation=r Nodes=own2 Groups=root StartTime=now Duration=60")
    return sandbox


def test_plugin_leaks_no_memory_with_long_string_fields(populated_sandbox):
    def measure_memory_mib(pass_count):
        for _ in range(pass_count):
            populated_sandbox.wait_for_reason(populated_sandbox.submit_job("-H"), "not_eligible")
        return sum(map(populated_sandbox.get_memory_mib, ("slurmctld", "worker")))

    baseline_mib = measure_memory_mib(30)
    # A leak of the response strings would add at least 16 MiB.
    assert measure_memory_mib(40) < baseline_mib + 8


def test_worker_exits_after_reading_every_record_type(populated_sandbox):
    """LeakSanitizer checks for leaks only when the process exits."""
    with_step = populated_sandbox.submit_job("-p site", "srun sleep 1000")
    wait_until(lambda: f"{with_step}.0" in populated_sandbox.run_command("squeue -s"), "the step")
    populated_sandbox.wait_for_jobs(populated_sandbox.submit_job())
    wait_until(lambda: not populated_sandbox.get_live_machines(),
               "a node to be deleted, for which the steps are read")
    populated_sandbox.run_sandboxctl("stop", "slurmctld")
    wait_until(lambda: not populated_sandbox.get_worker_pids(), "the worker to exit")
