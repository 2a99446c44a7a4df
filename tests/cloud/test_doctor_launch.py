"""Tests `nodemgr doctor --launch` while a helper is running."""

import subprocess

import pytest

from harness import wait_until

SIZES = """\
defaults: {cpus: 2, memory: 8GB, price: 0.1}
sizes:
  - {name: good, zones: [full, b], gpus: "a10:2"}
  - {name: denied, denied_creates: 99}
  - {name: lost, lost_replies: 1}
  - {name: failed, failed_boots: 99}
  - {name: hung, hung_boots: 99}
  - {name: unready, ready: "echo /home is not mounted; false"}
  - {name: short, gpus: 1, real_gpus: 0}
"""


@pytest.fixture(scope="module")
def sandbox(start_module_sandbox):
    sandbox = start_module_sandbox(SIZES, options=["--bootstrap"])
    sandbox.set_fault("capacity", 0, "full")
    return sandbox


def parse_steps(output):
    return [" ".join(line.split()[:2]) for line in output.splitlines()[1:]]


def assert_no_instances(sandbox):
    assert not sandbox.get_live_machines() and not sandbox.get_nodes()
    assert sandbox.get_status()["created"] == 0, "the helper adopted the launch test's instance"


@pytest.mark.parametrize("size", ["good", "lost"])
def test_doctor_launch_passes_every_step_with_valid_config(sandbox, size):
    initial_count = len(sandbox.get_created_sizes())
    output = sandbox.run_command(f"nodemgr doctor --launch {size}")
    assert parse_steps(output) == ["ok slurm", "ok create", "ok list", "ok join", "ok destroy"]
    assert size != "good" or (" in b\n" in output and "2 CPUs, 2 GPUs" in output)
    assert sandbox.get_created_sizes()[initial_count:] == [size]
    assert_no_instances(sandbox)


@pytest.mark.parametrize("size, step, expected_error", [
    ("denied", "create", "denied_creates"),
    ("failed", "list", "failed to start"),
    ("unready", "join", "/home is not mounted"),
    ("short", "join", "0 GPUs, but its size specifies 2 and 1"),
    ("hung --set timeouts.boot=3s", "join", "never registered"),
])
def test_doctor_launch_reports_failed_step(sandbox, size, step, expected_error):
    process = sandbox.try_command(f"nodemgr doctor --launch {size}")
    assert process.returncode == 1
    assert f"the {step} step failed" in process.stderr
    assert f"FAILED {step}" in parse_steps(process.stdout) and expected_error in process.stdout
    assert_no_instances(sandbox)


@pytest.mark.parametrize("signal", ["TERM", "KILL"])
def test_doctor_launch_destroys_machine_when_interrupted(sandbox, signal):
    doctor = sandbox.spawn_command("echo $$ >doctor.pid; exec nodemgr doctor --launch hung",
                                   text=True, stdout=subprocess.PIPE)
    wait_until(sandbox.get_live_machines, "the instance")
    sandbox.run_command(f"kill -{signal} $(cat doctor.pid)")
    doctor.communicate(timeout=60)
    if signal == "KILL":
        assert sandbox.get_live_machines()
        sandbox.try_command("nodemgr doctor --launch hung --set timeouts.boot=1s")
    assert_no_instances(sandbox)


def test_doctor_launch_rejects_unknown_size(sandbox):
    process = sandbox.try_command("nodemgr doctor --launch huge")
    assert process.returncode == 2 and "there is no size 'huge'" in process.stderr


def test_doctor_launch_fails_when_paused_or_at_fleet_limit(start_sandbox):
    sandbox = start_sandbox(settings={"limits.max_nodes": 2, "limits.max_price_per_hour": 1.45})

    def get_rejection_message(arguments):
        process = sandbox.try_command(f"nodemgr doctor --launch {arguments}")
        assert process.returncode == 1 and sandbox.get_created_sizes() == ["S"]
        return process.stderr

    sandbox.wait_for_jobs(sandbox.submit_blocking_job("-c2"), "RUNNING")
    assert "max_price_per_hour" in get_rejection_message("L")
    assert "max_price_per_hour" in get_rejection_message("L --set limits.max_price_per_hour=9")
    assert "max_nodes" in get_rejection_message("S --set limits.max_nodes=1")
    assert "its max" in get_rejection_message("S --set defaults.max=1")
    sandbox.run_command("nodemgr pause audit")
    assert "paused launches: audit" in get_rejection_message("S")
    sandbox.run_sandboxctl("stop", "helper")
    assert "the fleet is unknown" in get_rejection_message("S")
