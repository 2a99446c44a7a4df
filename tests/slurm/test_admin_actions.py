"""Tests reservations and suspended jobs on managed nodes."""

import pytest
from harness import assert_stays_true, wait_until

CREATE_RESERVATION = "scontrol create Reservation=r Users=daemon StartTime=now Duration=60 "
ONE_SIZE = "sizes: [{name: S, cpus: 2, memory: 8GB, price: 0.1, idle: 1h}]"


@pytest.mark.core
@pytest.mark.parametrize("nodes", ["Nodes=ALL Flags=MAINT",
                                   "Nodes=ALL PartitionName=cloud Flags=PART_NODES,MAINT",
                                   "Nodes=ALL PartitionName=overlap Flags=PART_NODES,MAINT"],
                         ids=["all", "same_partition", "overlapping_partition"])
def test_planner_skips_launch_while_reservation_covers_new_nodes(start_sandbox, nodes):
    sandbox = start_sandbox(slurm=["PartitionName=overlap Nodes=cloud"])
    sandbox.run_command(CREATE_RESERVATION + nodes)
    job = sandbox.submit_job("-t5")
    assert "reservation r would take any new node" in sandbox.wait_for_reason(job, "not_eligible")
    assert not sandbox.get_created_sizes()
    sandbox.run_command("scontrol delete Reservation=r")
    sandbox.wait_for_jobs(job)


def test_planner_excludes_lost_reserved_node_from_max_nodes(start_sandbox):
    sandbox = start_sandbox(ONE_SIZE, {"limits.max_nodes": 1})
    sandbox.wait_for_jobs(sandbox.submit_job())
    sandbox.run_command(CREATE_RESERVATION + "Nodes=nm-i1")
    sandbox.run_sandboxctl("halt", "nm-i1")
    sandbox.wait_for_jobs(sandbox.submit_job())
    assert list(sandbox.get_live_machines()) == ["i2"]
    sandbox.run_command("scontrol delete Reservation=r")
    wait_until(lambda: list(sandbox.get_nodes()) == ["nm-i2"], "the lost node to be deleted")


def test_status_reports_slurm_reason_for_job_blocked_on_busy_node(start_sandbox):
    sandbox = start_sandbox(ONE_SIZE)
    sandbox.wait_for_jobs(sandbox.submit_blocking_job("-c1 -t9"), "RUNNING")
    sandbox.run_command(CREATE_RESERVATION.replace("now", "now+900") + "Nodes=nm-i1")
    job = sandbox.submit_job("-c1 -t60")
    wait_until(lambda: "Slurm's reason is" in sandbox.wait_for_reason(job, "starting"),
               "the reason")


def test_planner_counts_gpu_of_suspended_job_as_allocated(start_sandbox):
    sandbox = start_sandbox()
    first = sandbox.submit_blocking_job("--gres=gpu:1")
    sandbox.wait_for_jobs(first, "RUNNING")
    sandbox.run_command(f"scontrol suspend {first}")
    sandbox.wait_for_jobs(sandbox.submit_job("--gres=gpu:1"))
    assert sandbox.get_created_sizes() == ["G", "G"]


def test_health_check_keeps_node_after_long_suspended_job_is_cancelled(start_sandbox):
    sandbox = start_sandbox(ONE_SIZE, {"timeouts.drain": "12s"})
    sandbox.add_slow_epilog()
    job = sandbox.submit_blocking_job()
    sandbox.wait_for_jobs(job, "RUNNING")
    sandbox.run_command(f"scontrol suspend {job}")
    assert_stays_true(sandbox.get_live_machines, 14)
    sandbox.run_command(f"scancel {job}")
    sandbox.wait_for_jobs(sandbox.submit_job("-c2"))
    assert sandbox.get_created_sizes() == ["S"]
