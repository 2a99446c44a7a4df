"""Tests requests that some Slurm versions start only on certain nodes, or never."""

import pytest

from harness import SLURM_VERSION, assert_stays_true, wait_until

SIZES = """\
defaults: {idle: 2s}
sizes:
  - {name: m, cpus: 4, memory: 16GB, price: 0.19, features: [amd, nvme]}
  - {name: r, cpus: 8, memory: 64GB, price: 0.55, features: [amd]}
  - {name: l, cpus: 16, memory: 32GB, price: 0.70, features: [intel, nvme]}
"""


def run_single_job(sandbox, options):
    """Runs one job on an empty cluster, and returns the sizes launched for it."""
    initial_count = len(sandbox.get_created_sizes())
    sandbox.wait_for_jobs(sandbox.submit_job(options))
    sandbox.wait_for_no_nodes()
    return " ".join(sorted(sandbox.get_created_sizes()[initial_count:]))


def test_submit_filter_rejects_mincpus_only_when_slurm_cannot_place_tasks(start_sandbox):
    sandbox = start_sandbox(SIZES, slurm=["NodeName=own[1-3] CPUs=16 RealMemory=32000",
                                          "PartitionName=site Nodes=own[1-3]"])
    for options in ("-N2 -c8 --mincpus=12", "-N2 -c2 --mincpus=3", "-N3 -c4 --mincpus=15",
                    "-N2 -c8 --mincpus=9", "-N3 -c8 --mincpus=12", "-N2 -n2 -c8 --mincpus=12",
                    "-N2 -c8 --mincpus=12 --exclusive"):
        submission = sandbox.try_command(f"sbatch --hold --wrap=true {options}")
        job = sandbox.submit_job(f"-p site {options}")
        if submission.returncode:
            assert "a multiple of --cpus-per-task" in submission.stderr
            wait_until(lambda: sandbox.get_job(job)["Reason"] != "None", "Slurm to try the job")
            assert_stays_true(lambda: sandbox.get_job(job)["JobState"] == "PENDING", 2, options)
            sandbox.run_command(f"scancel {job}")
        else:
            sandbox.wait_for_jobs(job)


def test_planner_launches_enough_nodes_for_het_job_with_counted_features(start_sandbox):
    sandbox = start_sandbox(SIZES)
    assert run_single_job(sandbox, "-N2 -c6 -C nvme*1 : -N2 --ntasks-per-node=1 -c3") == "l l m m"
    assert run_single_job(sandbox, "-N2 --ntasks-per-node=2 -C intel*1 : -c1") == "l l m"


def test_planner_reserves_node_for_component_after_spread_job_component(start_sandbox):
    sandbox = start_sandbox(SIZES)
    takes_all_nodes = SLURM_VERSION >= (25, 5)
    launched = run_single_job(sandbox, "--spread-job -n2 -C amd : -c1")
    assert launched == ("l m m" if takes_all_nodes else "m m m")
    submission = sandbox.try_command("sbatch --hold --wrap=true --spread-job -n5 : -n7 -c6")
    assert ("put that component last" in submission.stderr) == takes_all_nodes
    assert bool(submission.returncode) == takes_all_nodes
    sandbox.submit_job("--hold -n7 -c6 : --spread-job -n5")


def test_planner_completes_het_job_when_backfill_swaps_component_nodes(start_sandbox):
    """One node may remain unused, which must not cause the job's other nodes to be retired."""
    sandbox = start_sandbox(SIZES, {"backoff.refusal": "1h"})
    assert run_single_job(sandbox, "-n8 --ntasks-per-node=3 : -c16") in ("l m m m", "l l m m m")


def test_planner_backs_off_when_slurm_requeues_partly_started_het_job(start_sandbox):
    """nodemgr does not model sockets. Slurm starts the first component on the only two-socket node,
    finds no node for the second component, and requeues the first."""
    sandbox = start_sandbox(SIZES.replace("idle: 2s", "idle: 1h"), {"backoff.refusal": "1h"},
                            ["NodeName=own1 Sockets=2 CoresPerSocket=4 RealMemory=8000",
                             "PartitionName=cloud Nodes=own1,nodemgr_in_cloud Default=YES"])
    sandbox.set_fault("boot_delay", 2)
    job = sandbox.submit_job("-c1 : --sockets-per-node=2")
    wait_until(lambda: sandbox.get_job(f"{job}+0")["Reason"] == "BeginTime",
               "Slurm to requeue the first component")
    sandbox.wait_for_no_nodes()
    sandbox.run_command(f"scontrol update JobId={job}+0 StartTime=now")
    assert "unused" in sandbox.wait_for_reason(f"{job}+0", "refused_by_slurm")
    assert_stays_true(lambda: sandbox.get_created_sizes() == ["m"], 3)


def test_planner_counts_duplicate_gpu_gres_once(start_sandbox):
    sandbox = start_sandbox()
    sandbox.wait_for_jobs(sandbox.submit_job("--gres=gpu:1,gpu:1"))
    assert sandbox.get_created_sizes() == ["G"]


@pytest.mark.core
def test_planner_selects_size_for_cpu_count_raised_after_submission(start_sandbox):
    sandbox = start_sandbox()
    job = sandbox.submit_job("-H")
    sandbox.run_command(f"scontrol update JobId={job} NumCPUs=8; scontrol release {job}")
    sandbox.wait_for_jobs(job)
    assert sandbox.get_created_sizes() == ["M"]
