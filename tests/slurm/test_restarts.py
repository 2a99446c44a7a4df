"""Tests that restarting slurmctld or the helper during a burst loses no job, and leaks or
duplicates no instance."""

import pytest
from harness import wait_until

JOB_COUNT = 6
ONE_SIZE = "sizes: [{name: S, cpus: 2, memory: 8GB, price: 0.10, idle: 3s}]"
RESTART_COMMANDS = {
    "helper_killed": "sandboxctl kill helper",
    "reconfigure": "scontrol reconfigure",
    "controller_restarted": "sandboxctl restart slurmctld",
    "both_restarted": "sandboxctl kill helper; sandboxctl restart slurmctld",
}


def start_burst(start_sandbox):
    sandbox = start_sandbox(ONE_SIZE, {"providers.local.boot_delay": "1s",
                                       "providers.local.boot_jitter": "5s"})
    script = "echo $SLURM_ARRAY_TASK_ID >>runs; until [ -e unblocked ]; do sleep 0.5; done"
    return sandbox, sandbox.submit_job(f"--array=1-{JOB_COUNT} -c2", script)


def finish_and_verify_burst(sandbox, array):
    sandbox.unblock_jobs()
    sandbox.wait_for_jobs(array)
    sandbox.wait_for_no_nodes()
    task_ids = (sandbox.work_directory / "runs").read_text().split()
    assert sorted(map(int, task_ids)) == list(range(1, JOB_COUNT + 1))
    status = sandbox.get_status()
    assert (len(sandbox.get_created_sizes()), status["created"],
            status["destroyed"]) == (JOB_COUNT, JOB_COUNT, JOB_COUNT)


@pytest.mark.core
@pytest.mark.parametrize("restart", RESTART_COMMANDS)
def test_autoscaler_completes_burst_after_restart_at_every_stage(start_sandbox, restart):
    sandbox, array = start_burst(start_sandbox)
    sandbox.run_command(RESTART_COMMANDS[restart])
    wait_until(sandbox.get_created_sizes, "the first launch")
    sandbox.run_command(RESTART_COMMANDS[restart])
    wait_until(sandbox.get_nodes, "the first node to join")
    sandbox.run_command(RESTART_COMMANDS[restart])
    sandbox.wait_for_jobs(array, "RUNNING")
    sandbox.run_command(RESTART_COMMANDS[restart])
    sandbox.unblock_jobs()
    sandbox.wait_for_jobs(array)
    sandbox.run_command(RESTART_COMMANDS[restart])
    finish_and_verify_burst(sandbox, array)


def test_autoscaler_retires_idle_nodes_one_idle_timeout_after_restart(start_sandbox):
    sandbox = start_sandbox(ONE_SIZE.replace("3s", "20s"))
    array = sandbox.submit_blocking_job("--array=1-3 -c2")
    sandbox.wait_for_jobs(array, "RUNNING")
    sandbox.unblock_jobs()
    sandbox.wait_for_jobs(array)
    sandbox.run_command(RESTART_COMMANDS["reconfigure"])
    sandbox.run_command(RESTART_COMMANDS["controller_restarted"])
    assert len(sandbox.get_live_machines()) == 3
    wait_until(lambda: not sandbox.get_live_machines(), "the idle nodes to be destroyed",
               timeout=60)


def test_helper_adopts_instance_after_lost_create_reply(start_sandbox):
    sandbox = start_sandbox(ONE_SIZE, {"providers.local.lost_replies": 1})
    job = sandbox.submit_job()
    wait_until(sandbox.get_created_sizes, "the launch")
    sandbox.run_sandboxctl("kill", "helper")
    sandbox.wait_for_jobs(job)
    sandbox.wait_for_no_nodes()
    assert sandbox.get_created_sizes() == ["S"]


def test_plugin_accepts_and_runs_jobs_while_helper_is_down(start_sandbox):
    sandbox = start_sandbox(settings={"defaults.idle": "10m"})
    sandbox.wait_for_jobs(sandbox.submit_job())
    sandbox.run_sandboxctl("stop", "helper")
    sandbox.wait_for_jobs(sandbox.submit_job())
    pending_job = sandbox.submit_job("-c8")
    assert sandbox.try_command("sbatch -c64 --wrap true").returncode != 0

    sandbox.run_sandboxctl("restart", "slurmctld")
    sandbox.wait_for_jobs(sandbox.submit_job())
    sandbox.run_sandboxctl("start", "helper")
    sandbox.wait_for_jobs(pending_job)
    assert sandbox.get_created_sizes() == ["S", "M"]


def test_backup_controller_manages_fleet_after_failover(start_sandbox):
    sandbox = start_sandbox(options=["--backup"])
    running = sandbox.submit_blocking_job("-c2")
    sandbox.wait_for_jobs(running, "RUNNING")
    sandbox.run_sandboxctl("stop", "slurmctld", "helper")
    wait_until(lambda: "active, with the ledger" in sandbox.read_log("backup-helper"),
               "the backup's helper to take over")
    sandbox.env["NODEMGR_SOCKET"] = sandbox.env["NODEMGR_SANDBOX"] + "/backup-helper.sock"
    sandbox.wait_for_jobs(sandbox.submit_job("-c8"))
    sandbox.unblock_jobs()
    sandbox.wait_for_jobs(running)
    sandbox.wait_for_no_nodes()
    assert sandbox.get_created_sizes() == ["S", "M"]
