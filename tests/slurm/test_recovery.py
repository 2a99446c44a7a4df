"""Tests outages, controller failover, unmanaged nodes and helper failures on real Slurm."""

import json
import socket
import threading

import pytest
from harness import assert_stays_true, wait_until


def build_sizes_yaml(idle):
    return f"sizes: [{{name: S, cpus: 2, memory: 8GB, price: 0.10, idle: {idle}}}]"


def get_helper_status(sandbox, helper, view="--check"):
    return json.loads(sandbox.try_command(f"NODEMGR_SOCKET=$NODEMGR_SANDBOX/{helper}.sock "
                                          f"nodemgr-status --json {view}").stdout)


def test_health_check_freezes_launches_and_deletions_on_network_outage(start_sandbox):
    sandbox = start_sandbox(build_sizes_yaml("10m"), slurm=["SlurmdTimeout=12"])
    array = sandbox.submit_blocking_job("--array=1-3 -c2")
    sandbox.wait_for_jobs(array, "RUNNING")
    sandbox.unblock_jobs()
    sandbox.wait_for_jobs(array)
    nodes = list(sandbox.get_nodes())
    for node in nodes:
        sandbox.run_sandboxctl("enter", node, *"ip link set eth0 down".split())
    wait_until(lambda: all("DOWN" in node["State"] for node in sandbox.get_nodes().values()),
               "DOWN")

    job = sandbox.submit_job()
    assert "3 of 3 nodes are unreachable" in sandbox.wait_for_reason(job, "paused")
    assert_stays_true(lambda: len(sandbox.get_created_sizes()) ==
                      len(sandbox.get_live_machines()) == 3, 5, "the fleet to stay")
    assert not sandbox.get_status()["healthy"]

    for node in nodes:
        sandbox.run_sandboxctl("enter", node, *"ip link set eth0 up".split())
    sandbox.wait_for_jobs(job)
    sandbox.write_file("sizes.yaml", build_sizes_yaml("1s"))
    sandbox.wait_for_no_nodes()


@pytest.mark.core
def test_backup_controller_skips_launches_and_keeps_fleet_on_failover(start_sandbox):
    sandbox = start_sandbox(build_sizes_yaml("1s"), options=["--backup"])
    first = sandbox.submit_blocking_job("-c2")
    sandbox.wait_for_jobs(first, "RUNNING")
    assert not get_helper_status(sandbox, "backup-helper")["active"]

    sandbox.run_sandboxctl("stop", "slurmctld")
    wait_until(lambda: get_helper_status(sandbox, "backup-helper")["active"], "the takeover")
    assert not get_helper_status(sandbox, "helper")["active"]
    second = sandbox.submit_blocking_job("-c2")
    sandbox.wait_for_jobs([first, second], "RUNNING")
    assert len(get_helper_status(sandbox, "backup-helper", view="")["nodes"]) == 2

    sandbox.run_sandboxctl("start", "slurmctld")
    wait_until(lambda: len(sandbox.get_status()["nodes"]) == 2,
               "the fleet to return to the primary")
    assert not get_helper_status(sandbox, "backup-helper")["active"]
    sandbox.unblock_jobs()
    sandbox.wait_for_jobs([first, second])
    sandbox.wait_for_no_nodes()
    assert sandbox.get_created_sizes() == ["S", "S"]
    assert [sandbox.get_job(job)["Restarts"] for job in (first, second)] == ["0", "0"]


def test_helper_keeps_other_cluster_instance_on_ledger_loss_and_wind_down(start_sandbox):
    """The other cluster's machine also joins this Slurm cluster with the `nodemgr` feature."""
    sandbox = start_sandbox(build_sizes_yaml("1s"), {"cluster": "other", "prefix": "other"})
    sandbox.run_command("nodemgr hold other --cpus 2")
    wait_until(lambda: [node["state"] for node in sandbox.get_status()["nodes"]] == ["idle"],
               "the other cluster's node")
    sandbox.run_sandboxctl("stop", "helper")
    sandbox.run_command("scontrol update NodeName=other-i1 State=DRAIN Reason=nodemgr:other;"
                        "rm $NODEMGR_SANDBOX/ledger/*")
    sandbox.spawn_command(
        "exec nodemgr-helper --sizes sizes.yaml --set cluster=main --set prefix=main")

    job = sandbox.submit_job()
    sandbox.wait_for_jobs(job)
    sandbox.run_command("nodemgr wind-down")
    assert sandbox.get_job(job)["NodeList"] == "main-i2"
    assert list(sandbox.get_live_machines()) == ["i1"]
    assert sandbox.get_nodes()["other-i1"]["Reason"].startswith("nodemgr:other")


def test_node_admission_skips_node_missing_from_ledger(start_sandbox):
    sandbox = start_sandbox(build_sizes_yaml("1s"))
    sandbox.wait_for_jobs(sandbox.submit_job())
    sandbox.wait_for_no_nodes()
    sandbox.run_command("nodemgr pause")
    job = sandbox.submit_job()
    sandbox.run_sandboxctl("stop", "helper")
    sandbox.run_command(
        "sandboxctl boot unmanaged $NODEMGR_SANDBOX/machines/i1/user-data cpus=2 memory=7900")
    wait_until(lambda: "nm-unmanaged" in sandbox.get_nodes(), "the unmanaged node to register")
    sandbox.run_sandboxctl("start", "helper")
    wait_until(lambda: not sandbox.get_nodes(), "the unmanaged node to be removed")
    assert sandbox.get_job(job)["JobState"] == "PENDING"

    assert "only root and slurm_user" in sandbox.try_command("nodemgr resume", user="nobody").stderr
    sandbox.run_command("nodemgr resume", user="slurm")
    sandbox.wait_for_jobs(job)
    assert sandbox.get_job(job)["NodeList"] == "nm-i2"


@pytest.mark.core
def test_retirement_deletes_node_restored_from_stale_state(start_sandbox):
    """Slurm saves node state and job state at different times, so the state files can be
    inconsistent after slurmctld is killed."""
    sandbox = start_sandbox(build_sizes_yaml("1s"), slurm=["SlurmdTimeout=3600"])
    job = sandbox.submit_blocking_job("-c2")
    sandbox.wait_for_jobs(job, "RUNNING")
    sandbox.run_sandboxctl("stop", "slurmctld")
    sandbox.run_command("cp $NODEMGR_SANDBOX/state/node_state .")
    sandbox.run_sandboxctl("start", "slurmctld")
    sandbox.unblock_jobs()
    sandbox.wait_for_jobs(job)
    sandbox.wait_for_no_nodes()
    sandbox.run_sandboxctl("stop", "slurmctld", "helper")
    sandbox.run_command("cp node_state $NODEMGR_SANDBOX/state")
    sandbox.run_sandboxctl("start", "slurmctld")
    assert list(sandbox.get_nodes()) == ["nm-i1"]
    sandbox.run_sandboxctl("start", "helper")
    wait_until(lambda: not sandbox.get_nodes(), "the node to be deleted", 30)


def test_helper_authorizes_slurm_user_created_after_startup(start_sandbox):
    sandbox = start_sandbox()
    sandbox.run_sandboxctl("stop", "helper")
    job = sandbox.submit_job()
    sandbox.run_command("grep ^slurm: /etc/passwd >entry; sed -i /^slurm:/d /etc/passwd")
    sandbox.run_sandboxctl("start", "helper")
    wait_until(lambda: "only root and slurm_user" in sandbox.read_log("slurmctld"),
               "the authorization error")
    sandbox.run_command("cat entry >>/etc/passwd")
    sandbox.wait_for_jobs(job)


def test_controller_stays_responsive_with_suspended_helper(start_sandbox):
    sandbox = start_sandbox(build_sizes_yaml("10m"))
    sandbox.wait_for_jobs(sandbox.submit_job())
    sandbox.run_command("kill -STOP $(cat $NODEMGR_SANDBOX/helper.pid)")
    # The plugin waits 20 s for each helper response, but sbatch times out after 10 s.
    assert_stays_true(lambda: sandbox.submit_job("-o /dev/null"), 3)
    sandbox.wait_for_jobs(sandbox.submit_job())
    sandbox.run_sandboxctl("restart", "slurmctld")
    sandbox.wait_for_jobs(sandbox.submit_job())


def test_plugin_and_commands_report_message_version_mismatch(start_sandbox):
    sandbox = start_sandbox()

    def send_version_2_responses(server):
        while True:
            try:
                connection, _ = server.accept()
            except OSError:
                return
            with connection:
                connection.recv(65536)
                connection.sendall(b'{"version": 2}\n')

    with sandbox.replace_helper_socket() as server:
        threading.Thread(target=send_version_2_responses, args=[server], daemon=True).start()
        expected_error = "message version 2, expected 1: install the plugin and the helper from one"
        wait_until(lambda: expected_error in sandbox.read_log("slurmctld"),
                   "the plugin's error message")
        assert expected_error in sandbox.try_command("nodemgr-status").stderr
        job = sandbox.submit_job()
        server.shutdown(socket.SHUT_RDWR)
    sandbox.run_sandboxctl("start", "helper")
    sandbox.wait_for_jobs(job)


def test_autoscaler_runs_job_once_on_replacement_of_lost_node(start_sandbox):
    """Slurm abandons the job's launch on the halted node after about 12 s, and would then terminate
    the job's second run if that run had already started on the replacement node."""
    sandbox = start_sandbox(build_sizes_yaml("10m"))
    sandbox.wait_for_jobs(sandbox.submit_job())
    sandbox.run_sandboxctl("stop", "helper")
    sandbox.run_sandboxctl("halt", "nm-i1")
    job = sandbox.submit_job("", "echo run >>runs; [ $(date +%s) -gt $(cat safe) ] || sleep 20")
    sandbox.wait_for_jobs(job, "RUNNING")
    sandbox.run_command("date -d '20 seconds' +%s >safe")
    sandbox.run_sandboxctl("start", "helper")
    sandbox.wait_for_jobs(job, timeout=110)
    assert (sandbox.work_directory / "runs").read_text() == "run\n"


@pytest.mark.core
def test_controller_keeps_running_after_batch_host_loss(start_sandbox):
    """Slurm 22.05 crashes if the batch host is deleted before the job's other node has finished its
    epilog."""
    sandbox = start_sandbox(build_sizes_yaml("1s"))
    sandbox.add_slow_epilog()
    job = sandbox.submit_job("-N2 --no-requeue", "touch started; sleep 300")
    wait_until((sandbox.work_directory / "started").exists, "the job to start")
    sandbox.run_sandboxctl("halt", sandbox.get_job(job)["BatchHost"])
    sandbox.wait_for_jobs(job, "NODE_FAIL")
    sandbox.wait_for_no_nodes()


def test_cost_meter_bills_instance_until_destroy_succeeds(start_sandbox):
    sandbox = start_sandbox(build_sizes_yaml("1s"), {"providers.local.failed_destroys": 3})
    sandbox.wait_for_jobs(sandbox.submit_job())
    wait_until(lambda: "destroy failed" in sandbox.read_log("helper"), "the first failure")
    before = sandbox.get_status()
    assert ([node["state"] for node in before["nodes"]], sandbox.get_nodes()) == (["destroying"],
                                                                                  {})
    assert before["price_per_hour"] == 0.10
    sandbox.wait_for_no_nodes()
    assert sandbox.get_status()["spent"] > before["spent"]
