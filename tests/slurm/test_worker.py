"""Tests that no failure of the plugin's worker process affects slurmctld."""

import contextlib
import re
import subprocess

import pytest
from harness import PREFIX, assert_stays_true, wait_until

WORKER = "$NODEMGR_SANDBOX/plugins/nodemgr-worker"


def wait_for_single_worker(sandbox, other_than=None):
    def find_worker_pid():
        pids = sandbox.get_worker_pids()
        return len(pids) == 1 and pids[0] != other_than and pids[0]

    return wait_until(find_worker_pid, "one worker")


def is_submit_filter_active(sandbox):
    return "maximum available" in sandbox.try_command("sbatch --test-only -c99 --wrap true").stderr


@pytest.mark.core
def test_plugin_calls_no_function_that_reads_slurm_conf():
    """Every RPC reads the parsed slurm.conf, and would divide by zero while slurmctld 22.05 reloads
    that file."""
    [plugin] = PREFIX.glob("lib*/**/job_submit_nodemgr.so")
    symbols = subprocess.check_output(["nm", "-D", "--undefined-only", "-j", plugin], text=True)
    assert {name for name in symbols.split() if "slurm" in name} == {
        "slurm_conf",  # A global variable, not a function; the hooks read individual fields.
        "slurm_debug", "slurm_error", "slurm_info", "slurm_xfree_ptr", "slurm_xstrcat"}


@pytest.mark.core
@pytest.mark.parametrize("signal", ["KILL", "ABRT"])
def test_supervisor_replaces_crashed_worker_without_affecting_jobs(start_sandbox, signal):
    sandbox = start_sandbox()
    running = sandbox.submit_blocking_job("-c2")
    sandbox.wait_for_jobs(running, "RUNNING")
    first = wait_for_single_worker(sandbox)
    sandbox.run_command(f"prlimit --pid {first} --core=0; kill -{signal} {first}")
    wait_for_single_worker(sandbox, other_than=first)
    log = sandbox.read_log("slurmctld")
    assert "nodemgr: nodemgr-worker has ended" in log
    if signal == "ABRT":
        assert re.search(r"crashed with SIGABRT in:\n(.*\n)*.*nodemgr-worker\(\+0x", log)
    sandbox.wait_for_jobs(sandbox.submit_job("-c8"))
    assert is_submit_filter_active(sandbox)
    sandbox.unblock_jobs()
    sandbox.wait_for_jobs(running)
    sandbox.wait_for_no_nodes()
    assert sandbox.get_created_sizes() == ["S", "M"]


def test_controller_runs_jobs_and_reconfigures_with_suspended_worker(start_sandbox):
    sandbox = start_sandbox(settings={"defaults.idle": "10m"})
    sandbox.wait_for_jobs(sandbox.submit_job())
    worker = wait_for_single_worker(sandbox)
    sandbox.run_command(f"kill -STOP {worker}")
    # Fill the pipe from the plugin to the worker, as a backlog of notifications would.
    sandbox.try_command(f"dd if=/dev/zero of=/proc/{worker}/fd/0 bs=4k count=999 oflag=nonblock")
    assert is_submit_filter_active(sandbox)
    sandbox.wait_for_jobs(sandbox.submit_job())
    sandbox.run_command("scontrol reconfigure")
    sandbox.wait_for_jobs(sandbox.submit_job())
    sandbox.run_command(f"kill -CONT {worker}")
    sandbox.wait_for_jobs(sandbox.submit_job("-c8"))


def test_supervisor_disables_submit_filter_and_replaces_hung_worker(start_sandbox):
    """A hung worker must be replaced, because it would neither detect new site nodes nor retire
    managed nodes."""
    working, hung, suspended = start_sandbox(), start_sandbox(), start_sandbox()
    healthy_pid, hung_pid, suspended_pid = wait_for_single_worker(working), wait_for_single_worker(
        hung), wait_for_single_worker(suspended)
    suspended.run_command(f"kill -STOP {suspended_pid}")
    with hung.replace_helper_socket() as server:
        server.settimeout(30)
        endless_reply, _ = server.accept()

    def extend_reply_and_read_log():
        with contextlib.suppress(ConnectionError):
            endless_reply.send(b" ")
        return hung.read_log("slurmctld")

    with endless_reply:
        hung.run_sandboxctl("start", "helper")
        assert is_submit_filter_active(hung)
        wait_until(lambda: extend_reply_and_read_log() and not is_submit_filter_active(hung),
                   "the submit filter to be disabled", 100)
        assert is_submit_filter_active(working)
        wait_until(lambda: "a pass is stuck" in extend_reply_and_read_log(),
                   "the stuck pass to be logged", 100)
    for sandbox, old_pid in (hung, hung_pid), (suspended, suspended_pid):
        wait_for_single_worker(sandbox, other_than=old_pid)
        sandbox.wait_for_jobs(sandbox.submit_job())
    assert_stays_true(lambda: working.get_worker_pids() == [healthy_pid] and
                      is_submit_filter_active(working), 5)


@pytest.mark.core
def test_worker_ignores_signals_and_exits_on_controller_exit(start_sandbox):
    sandbox = start_sandbox()
    worker = wait_for_single_worker(sandbox)
    sandbox.run_command(
        f"for signal in TERM HUP INT QUIT USR1 USR2; do kill -$signal {worker}; done")
    assert_stays_true(lambda: sandbox.get_worker_pids() == [worker], 1)
    for _ in range(3):
        sandbox.run_command("scontrol reconfigure")
    sandbox.wait_for_jobs(sandbox.submit_job())
    wait_for_single_worker(sandbox)
    for verb in "kill", "stop":
        sandbox.run_sandboxctl(verb, "slurmctld")
        sandbox.wait_for_no_workers()
        sandbox.run_sandboxctl("start", "slurmctld")
        wait_for_single_worker(sandbox)


def test_worker_exits_with_controller_during_pass(start_sandbox):
    sandbox = start_sandbox()
    sandbox.run_command("kill -STOP $(cat $NODEMGR_SANDBOX/helper.pid)")
    # The worker is now blocked for up to 20 s on the suspended helper.
    assert_stays_true(lambda: sandbox.submit_job("-H"), 3)
    sandbox.run_sandboxctl("kill", "slurmctld")
    sandbox.wait_for_no_workers()


@pytest.mark.parametrize("stub_script, expected_pattern", [
    (None, "nodemgr-worker.*No such file"),
    ("seq 500 | sed 's/.*/fatal error/' >&2", "nodemgr: fatal error\n.*has ended"),
    ("echo invalid; cat", "a message must be one JSON object"),
    ("""echo '{"version": 2}'; cat""", "message version 2, expected 1"),
    ("""echo '{"version": 1, "outline": {}}'; cat""", "settings is not a JSON object"),
], ids=["missing", "exits", "invalid_json", "newer_version", "incomplete_message"])
def test_supervisor_restarts_failing_worker_with_backoff_and_accepts_jobs(
        start_sandbox, stub_script, expected_pattern):
    sandbox = start_sandbox()
    worker = wait_for_single_worker(sandbox)
    sandbox.run_command(f"mv {WORKER} {WORKER}.original")
    if stub_script:
        # Unset LD_PRELOAD, because a shell crashes under the ThreadSanitizer runtime that slurmctld
        # may preload.
        sandbox.write_file("stub", f"#!/usr/bin/env -S -u LD_PRELOAD sh\n{stub_script}\n")
        sandbox.run_command(f"install stub {WORKER}")
    sandbox.run_command(f"kill -KILL {worker}")
    wait_until(lambda: re.search(r"next try, in [1-9]", sandbox.read_log("slurmctld")),
               "a longer restart delay")
    assert re.search(expected_pattern, sandbox.read_log("slurmctld"))
    assert sandbox.read_log("slurmctld").count("fatal error") < 20
    assert not is_submit_filter_active(sandbox), "a stale submit filter must reject no job"
    job = sandbox.submit_job()
    sandbox.run_command(f"mv {WORKER}.original {WORKER}")
    sandbox.wait_for_jobs(job)


def test_worker_rereads_partially_edited_slurm_conf(start_sandbox):
    sandbox = start_sandbox()
    first = wait_for_single_worker(sandbox)
    sandbox.run_command(
        f"cp $SLURM_CONF original; echo SlurmctldPort=6999 >>$SLURM_CONF; kill -KILL {first}")
    wait_until(lambda: "Unable to contact slurm controller" in sandbox.read_log("slurmctld"),
               "the worker's error message")
    sandbox.run_command("cp original $SLURM_CONF")
    sandbox.wait_for_jobs(sandbox.submit_job())


def test_plugin_finds_worker_through_symlink(start_sandbox):
    sandbox = start_sandbox()
    sandbox.run_sandboxctl("stop", "slurmctld")
    sandbox.run_command("cd $NODEMGR_SANDBOX; mv plugins real; mkdir plugins;"
                        "ln -s ../real/job_submit_nodemgr.so plugins")
    sandbox.run_sandboxctl("start", "slurmctld")
    sandbox.wait_for_jobs(sandbox.submit_job())
