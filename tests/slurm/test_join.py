"""Tests the join script, run as the user data of the local provider's machines."""

import json

import pytest
from harness import assert_stays_true, wait_until


def build_sizes_yaml(**fields):
    size = {"name": "S", "cpus": 2, "memory": "8GB", "price": 0.1} | fields
    return json.dumps({"sizes": [size]})


def is_powered_off(sandbox, machine="i1"):
    return (sandbox.directory / "machines" / machine / "off").exists()


@pytest.mark.core
def test_join_registers_drained_node_with_detected_resources(start_sandbox):
    sandbox = start_sandbox(build_sizes_yaml(cpus=8, disk="20GB", gpus="a100:2", features=["nvme"],
                                             type="g.big",
                                             real_threads=2, real_memory="8000MB", boot_delay="2s"))
    job = sandbox.submit_job("--gres=gpu:a100:2", "echo $(hostname) $CUDA_VISIBLE_DEVICES")
    wait_until(sandbox.get_created_sizes, "the launch")
    sandbox.run_sandboxctl("stop", "helper")
    node = wait_until(sandbox.get_nodes, "the node to join")["nm-i1"]
    assert "DRAIN" in node["State"]
    assert [node[key] for key in ("CPUTot", "ThreadsPerCore", "RealMemory", "TmpDisk", "Gres")] \
        == ["8", "2", "8000", "20480", "gpu:a100:2"]
    features = set(node["AvailableFeatures"].split(","))
    assert {"nodemgr", "S", "nvme", "instancetype=g.big"} < features

    sandbox.run_sandboxctl("start", "helper")
    sandbox.wait_for_jobs(job)
    assert sandbox.read_job_output(job) == "nm-i1 0,1\n"


def test_join_runs_bootstrap_lines_verbatim_before_ready_check(start_sandbox):
    text = "a'b\"c $HOME `id` \\n %s ??/ é"
    lines = ["cd /run/scratch", "cat >note <<'END'", text, "END", "echo $NODEMGR_NODE >>note"]
    sandbox = start_sandbox(build_sizes_yaml(disk="1GB", bootstrap=lines,
                                             ready="test -s /run/scratch/note"),
                            options=["--bootstrap"])
    assert sandbox.run_command("srun -Q cat /run/scratch/note") == f"{text}\nnm-i1"


@pytest.mark.parametrize("fields, expected_error", [
    ({"bootstrap": ["echo 'mount: no server'; (exit 32)", "echo continued"], "ready": "true"},
     "bootstrap failed with status 32: mount: no server"),
    ({"ready": "printf 'no \\033GPU\\n\\n'; false"}, "ready failed with status 1: no GPU"),
    ({"bootstrap": ["echo waiting", "sleep 1d"]}, "bootstrap did not finish in 40 s: waiting"),
], ids=["bootstrap", "ready", "hang"])
def test_join_reports_error_and_blocks_admission_on_bootstrap_or_ready_failure(
        start_sandbox, fields, expected_error):
    sandbox = start_sandbox(build_sizes_yaml(**fields), {"timeouts.boot": "50s"},
                            options=["--bootstrap"])
    job = sandbox.submit_job()
    wait_until(lambda: expected_error in sandbox.try_command(
        "nodemgr-status --events --json").stdout, expected_error)
    wait_until(lambda: "i1" not in sandbox.get_live_machines(), "the instance to be destroyed")
    assert sandbox.get_job(job)["JobState"] == "PENDING"


def test_join_script_drains_node_on_spot_notice_without_helper(start_sandbox):
    sandbox = start_sandbox(build_sizes_yaml(spot=True))
    job = sandbox.submit_blocking_job()
    sandbox.wait_for_jobs(job, "RUNNING")
    sandbox.run_sandboxctl("stop", "helper")
    sandbox.run_sandboxctl("notice", "nm-i1")
    wait_until(lambda: sandbox.get_nodes()["nm-i1"].get("Reason", "").startswith("spot notice"),
               "the drain")
    assert sandbox.get_job(job)["JobState"] == "RUNNING"


@pytest.mark.core
@pytest.mark.parametrize("settings", [{}, {"conf_server": "controller"}],
                         ids=["own_conf", "configless"])
def test_join_registers_node_booted_during_controller_outage(start_sandbox, settings):
    sandbox = start_sandbox(build_sizes_yaml(boot_delay="2s"), settings)
    job = sandbox.submit_job()
    wait_until(sandbox.get_created_sizes, "the launch")
    sandbox.run_sandboxctl("stop", "slurmctld")
    # 13 s exceeds the retry period of a configless slurmd.
    assert_stays_true(lambda: not is_powered_off(sandbox), 13)
    sandbox.run_sandboxctl("start", "slurmctld")
    sandbox.wait_for_jobs(job)
    assert sandbox.get_created_sizes() == ["S"]


def test_join_script_restarts_slurmd_after_crash(start_sandbox):
    sandbox = start_sandbox(build_sizes_yaml())
    sandbox.wait_for_jobs(sandbox.submit_job())
    sandbox.run_sandboxctl("enter", "nm-i1", "sh", "-c", "kill -9 $(cat /run/host/slurmd.pid)")
    console = sandbox.directory / "machines/i1/console"
    wait_until(lambda: console.read_text().count("slurmd started") == 2, "a second slurmd")
    sandbox.wait_for_jobs(sandbox.submit_job())
    assert sandbox.get_created_sizes() == ["S"]


@pytest.mark.core
def test_join_script_powers_off_machine_after_node_deletion(start_sandbox):
    sandbox = start_sandbox(build_sizes_yaml(idle="1h"), {"timeouts.orphan": "4s"},
                            ["PrivateData=nodes,partitions"])
    sandbox.wait_for_jobs(sandbox.submit_job())
    sandbox.run_sandboxctl("stop", "helper")
    sandbox.run_command("scontrol update NodeName=nm-i1 State=DRAIN Reason=away")
    assert_stays_true(lambda: not is_powered_off(sandbox), 6)
    wait_until(lambda: sandbox.try_command("scontrol delete NodeName=nm-i1").returncode == 0,
               "the delete")
    wait_until(lambda: is_powered_off(sandbox), "the instance to power off")


@pytest.mark.core
def test_join_script_keeps_non_batch_host_running_during_controller_outage(start_sandbox):
    sandbox = start_sandbox(build_sizes_yaml(), {"timeouts.orphan": "4s"}, ["MessageTimeout=5"])
    job = sandbox.submit_blocking_job("-N2")
    sandbox.wait_for_jobs(job, "RUNNING")
    assert_stays_true(lambda: sandbox.get_job(job)["JobState"] == "RUNNING", 5)
    sandbox.run_sandboxctl("stop", "slurmctld")
    assert_stays_true(lambda: not is_powered_off(sandbox) and not is_powered_off(sandbox, "i2"), 25)
    sandbox.run_sandboxctl("start", "slurmctld")
    sandbox.unblock_jobs()
    sandbox.wait_for_jobs(job)
    assert sandbox.get_job(job)["Restarts"] == "0"


@pytest.mark.core
def test_join_script_powers_off_orphan_machine_only_after_job_ends(start_sandbox):
    sandbox = start_sandbox(build_sizes_yaml(), {"timeouts.orphan": "4s"}, ["MessageTimeout=5"])
    busy = sandbox.submit_blocking_job("-c2")
    sandbox.wait_for_jobs(busy, "RUNNING")
    sandbox.wait_for_jobs(sandbox.submit_job("-c2"))
    assert_stays_true(lambda: not is_powered_off(sandbox, "i2"), 6)

    sandbox.run_sandboxctl("stop", "slurmctld")
    wait_until(lambda: is_powered_off(sandbox, "i2"), "the idle node to power off")
    assert_stays_true(lambda: not is_powered_off(sandbox), 6)
    sandbox.unblock_jobs()
    wait_until(lambda: is_powered_off(sandbox), "the busy node to power off")
