"""Tests that no node is launched for a job that Slurm would not start, and that the job's owner can
read the pending reason."""

import pytest

from harness import assert_stays_true, wait_until

SIZES = """\
defaults: {idle: 2s}
sizes:
  - {name: S, type: c2.small, cpus: 2, memory: 8GB, price: 0.10}
  - {name: M, type: c2.medium, cpus: 8, memory: 32GB, price: 0.36}
"""


@pytest.mark.core
def test_planner_skips_launch_for_ineligible_jobs_until_released(start_sandbox):
    sandbox = start_sandbox(SIZES, {"limits.max_nodes": 2})
    held = sandbox.submit_job("--hold")
    dependent = sandbox.submit_job(f"--dependency=afterok:{held} -c8")
    tomorrow = sandbox.submit_job("--begin=tomorrow")
    assert "held" in sandbox.wait_for_reason(held, "not_eligible")
    assert f"afterok:{held}" in sandbox.wait_for_reason(dependent, "not_eligible")
    assert "begin time" in sandbox.wait_for_reason(tomorrow, "not_eligible")
    sandbox.wait_for_reason(sandbox.submit_job("-N3"), "node_cap")
    assert_stays_true(lambda: not sandbox.get_created_sizes(), 2)
    sandbox.run_command(f"scontrol release {held}")
    sandbox.wait_for_jobs([held, dependent])
    assert sandbox.get_created_sizes() == ["S", "M"]


@pytest.mark.core
def test_planner_limits_launches_to_license_count(start_sandbox):
    sandbox = start_sandbox(SIZES, slurm=["Licenses=solver:5,viewer:1"])
    jobs = [sandbox.submit_blocking_job("--exclusive -L solver:2") for _ in range(4)]
    jobs += [sandbox.submit_blocking_job("--exclusive -L viewer,solver") for _ in range(2)]
    sandbox.wait_for_jobs([jobs[0], jobs[1], jobs[4]], "RUNNING")
    assert "licence solver" in sandbox.wait_for_reason(jobs[2], "slurm_limit")
    assert_stays_true(lambda: sandbox.get_created_sizes() == ["S"] * 3, 2)


def test_planner_skips_launch_when_partition_state_limit_or_group_denies_job(start_sandbox):
    sandbox = start_sandbox(SIZES)
    sandbox.run_command("groupadd staff2 && useradd --no-log-init ann")
    job = sandbox.submit_job("--hold -N2 -c2 --mem=4G --time=60", user="ann")
    sandbox.run_command(f"scontrol update PartitionName=cloud State=DOWN; scontrol release {job}")
    assert "DOWN" in sandbox.wait_for_reason(job, "slurm_limit")
    undo_previous = "State=UP"
    for setting, undo, expected_text in [
        ("MaxTime=30", "MaxTime=UNLIMITED", "MaxTime"),
        ("MaxNodes=1", "MaxNodes=UNLIMITED", "MaxNodes"),
        ("MinNodes=3", "MinNodes=0", "MinNodes"),
        ("MaxCPUsPerNode=1", "MaxCPUsPerNode=UNLIMITED", "CPUs"),
        ("MaxMemPerNode=1000", "MaxMemPerNode=0", "MaxMemPerNode"),
        ("ReqResv=YES", "ReqResv=NO", "reservation"),
        ("AllowGroups=staff2", "AllowGroups=ann", "groups of user ann"),
    ]:
        sandbox.run_command(f"scontrol update PartitionName=cloud {undo_previous} {setting}")
        wait_until(lambda: expected_text in sandbox.get_waiting_entry(job).get("message", ""),
                   setting)
        undo_previous = undo
    assert not sandbox.get_created_sizes()
    sandbox.run_command(f"scontrol update PartitionName=cloud {undo_previous}")
    sandbox.wait_for_jobs(job)
    assert sandbox.get_created_sizes() == ["S", "S"]


def test_planner_applies_nodelist_exclude_and_size_constraints(start_sandbox):
    sandbox = start_sandbox(SIZES)
    sandbox.wait_for_jobs(first := sandbox.submit_blocking_job("-c1"), "RUNNING")
    node = sandbox.get_job(first)["NodeList"]
    nodelist_job = sandbox.submit_job(f"-c2 -w {node}")
    assert "--nodelist" in sandbox.wait_for_reason(nodelist_job, "slurm_limit")
    assert sandbox.get_created_sizes() == ["S"]

    sandbox.wait_for_jobs(sandbox.submit_blocking_job(f"-c1 -x {node}"), "RUNNING")
    assert sandbox.get_created_sizes() == ["S", "S"]
    sandbox.wait_for_jobs([sandbox.submit_blocking_job(f"-C {name}")
                           for name in ("M", "c2.medium")], "RUNNING")
    sandbox.unblock_jobs()
    sandbox.wait_for_jobs(nodelist_job)
    assert sandbox.get_created_sizes() == ["S", "S", "M"]


def test_planner_keeps_reserved_node_and_skips_launch_for_reservation(start_sandbox):
    sandbox = start_sandbox(SIZES, slurm=["Licenses=solver:1"])
    sandbox.wait_for_jobs(first := sandbox.submit_blocking_job("-c2"), "RUNNING")
    node = sandbox.get_job(first)["NodeList"]
    sandbox.run_command(
        f"scontrol create reservation Reservation=r Nodes={node} Users=root StartTime=now "
        "Duration=60 Flags=IGNORE_JOBS")
    reservation_job = sandbox.submit_job("--reservation=r -c2")
    assert "reservation r" in sandbox.wait_for_reason(reservation_job, "not_eligible")
    sandbox.unblock_jobs()
    sandbox.wait_for_jobs(reservation_job)
    assert sandbox.get_created_sizes() == ["S"]

    # Other jobs cannot use the idle, reserved node. A licence-only reservation has no nodes, so a
    # job in that reservation needs a new node.
    sandbox.run_command("scontrol create reservation Reservation=l Licenses=solver:1 Users=root "
                        "StartTime=now Duration=60 Flags=LICENSE_ONLY")
    assert "licence" in sandbox.wait_for_reason(sandbox.submit_job("-L solver"), "slurm_limit")
    sandbox.wait_for_jobs(sandbox.submit_job("--reservation=l -L solver"))
    assert sandbox.get_created_sizes() == ["S", "S"]
    wait_until(lambda: list(sandbox.get_nodes()) == [node], "only the reserved node to remain")
    sandbox.run_command("scontrol delete ReservationName=r")
    sandbox.wait_for_no_nodes()


def test_job_status_hides_other_users_jobs_with_private_data(start_sandbox):
    sandbox = start_sandbox(SIZES, {"providers.local.boot_delay": "60s"}, ["PrivateData=jobs"])
    sandbox.run_command("useradd --no-log-init ann && useradd --no-log-init bob")
    ann_job, bob_job = sandbox.submit_job("-c8", user="ann"), sandbox.submit_job("--hold",
                                                                                 user="bob")
    sandbox.wait_for_reason(ann_job, "booting")
    sandbox.wait_for_reason(bob_job, "not_eligible")
    assert " M" in sandbox.run_command(f"nodemgr-status --job {ann_job}", user="ann")
    assert "held" in sandbox.run_command(f"nodemgr-status --job {bob_job}", user="bob")

    def query_job_status(job):
        process = sandbox.try_command(f"nodemgr-status --job {job}", user="ann")
        output_without_age = (process.stdout + process.stderr).split(" ago, ")[-1]
        return process.returncode, output_without_age.replace(job, "ID")

    assert query_job_status(bob_job) == query_job_status("999")
    assert "held" not in sandbox.run_command("nodemgr-status --json; nodemgr-status", user="ann")
