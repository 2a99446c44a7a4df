"""Tests automatic recovery when nodemgr mispredicts Slurm's scheduling, or nodemgr's placeholder
nodes are changed."""

import pytest

from harness import SIZES, assert_stays_true, wait_until

TYPED_GPU_SIZES = """\
defaults: {idle: 2s}
sizes:
  - {name: S, cpus: 2, memory: 8GB, price: 0.10}
  - {name: T, cpus: 4, memory: 16GB, gpus: "t4:1", price: 0.50}
  - {name: A, cpus: 8, memory: 32GB, gpus: "a100:2", price: 3.00}
"""


def get_placeholder_nodes(sandbox):
    lines = sandbox.run_command("scontrol --future --oneliner show node").splitlines()
    return {line.split()[0].partition("=")[2]: line for line in lines if "_" in line.split()[0]}


def test_planner_backs_off_when_slurm_leaves_job_pending(start_sandbox):
    sandbox = start_sandbox(settings={"backoff.refusal": "1h"})
    sandbox.run_command("useradd --no-log-init ann")
    # nodemgr does not model AllocNodes, the hosts from which a partition accepts jobs.
    sandbox.run_command("nodemgr pause")
    job = sandbox.submit_job(user="ann")
    sandbox.run_command(
        "scontrol update PartitionName=cloud AllocNodes=elsewhere && nodemgr resume")
    assert f"job {job}" in sandbox.wait_for_reason(job, "refused_by_slurm")
    sandbox.wait_for_no_nodes()
    assert_stays_true(lambda: sandbox.get_created_sizes() == ["S"], 3)


def test_planner_launches_once_for_size_with_less_disk_than_declared(start_sandbox):
    sandbox = start_sandbox("""\
sizes:
  - {name: S, cpus: 2, memory: 8GB, disk: 50GB, price: 0.10}
  - {name: D, cpus: 2, memory: 8GB, disk: 90GB, price: 0.20}
""", {"limits.max_nodes": 5})
    sandbox.set_fault("disk", 48 * 1024, "S")
    job = sandbox.submit_job("--tmp=50G")
    wait_until(lambda: len(sandbox.get_created_sizes()) > 1, "a second node")
    assert sandbox.get_created_sizes() == ["S", "D"]
    sandbox.wait_for_jobs(job)


def test_planner_skips_launch_for_partition_without_cloud_nodes(start_sandbox):
    sandbox = start_sandbox(settings={"limits.max_nodes": 5},
                            slurm=["NodeName=own1 CPUs=2 RealMemory=8000",
                                   "PartitionName=cloud Nodes=own1 Default=YES"])
    sandbox.wait_for_jobs(sandbox.submit_blocking_job("-c2"), "RUNNING")
    job = sandbox.submit_job("-c2")
    assert "puts no cloud node in partition cloud" in sandbox.wait_for_reason(job, "not_eligible")
    assert not sandbox.get_created_sizes()


@pytest.mark.core
def test_step_releases_bad_constraints_job_when_size_is_restored(start_sandbox):
    sandbox = start_sandbox(slurm=["NodeName=own1 CPUs=1 RealMemory=1000",
                                   "PartitionName=cloud Nodes=own1,nodemgr_in_cloud Default=YES"])
    sandbox.run_command("nodemgr pause")
    job = sandbox.submit_job("-c32")
    sandbox.write_file("sizes.yaml", "sizes: [{name: S, cpus: 2, memory: 8GB, price: 0.10}]")
    wait_until(lambda: sandbox.get_job(job)["Reason"] == "BadConstraints", "Slurm to hold the job")
    assert "32 CPUs" in sandbox.wait_for_reason(job, "no_size")
    sandbox.write_file("sizes.yaml", SIZES)
    sandbox.run_command("nodemgr resume")
    sandbox.wait_for_jobs(job)


@pytest.mark.core
def test_plugin_preserves_typed_gpus_across_restart_and_reconfigure(start_sandbox):
    sandbox = start_sandbox(TYPED_GPU_SIZES)
    sandbox.wait_for_jobs(sandbox.submit_blocking_job("--gres=gpu:t4:1"), "RUNNING")
    waiting = sandbox.submit_job("--gres=gpu:a100:2 --begin=now+8")
    sandbox.run_sandboxctl("restart", "slurmctld")
    sandbox.run_command("scontrol reconfigure")
    sandbox.wait_for_jobs(waiting)
    sandbox.wait_for_jobs(sandbox.submit_job("--gres=gpu:t4:1"))


@pytest.mark.core
def test_step_restores_resumed_or_deleted_placeholder_nodes(start_sandbox):
    sandbox = start_sandbox(settings={"limits.max_job_nodes": 3})
    names = sorted(get_placeholder_nodes(sandbox))
    sandbox.try_command("scontrol update NodeName=ALL State=RESUME")
    sandbox.run_command(f"scontrol delete NodeName={names[-1]}")
    wait_until(lambda: not sandbox.get_nodes() and sorted(get_placeholder_nodes(sandbox)) == names,
               "the placeholder nodes to be restored")
    sandbox.wait_for_jobs(sandbox.submit_job("-N3"))
