"""Tests `nodemgr sandbox`: the command's environment, and its isolation from the host."""

import os
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import NODEMGR, SIZES, SOURCE, assert_stays_true, wait_until


def run_sandbox(*arguments, **options):
    return subprocess.run([NODEMGR, "sandbox", *arguments], capture_output=True, text=True,
                          timeout=300, **options)


def find_marked_processes(marker):
    """Returns the ids of the processes whose environment contains `marker`. Every process in a
    sandbox inherits that environment, in any namespace."""
    pids = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        try:
            if marker.encode() in path.read_bytes():
                pids.append(path.parent.name)
        except OSError:
            pass
    return pids


def get_host_state():
    return (socket.gethostname(), socket.if_nameindex(), Path("/etc/hosts").read_text(),
            Path("/etc/passwd").read_text(), Path("/proc/self/mounts").read_text(),
            Path("/run/nodemgr-sandbox").exists())


@pytest.mark.core
def test_sandbox_runs_job_in_callers_directory(tmp_path):
    process = run_sandbox("--", "sh", "-c", "sbatch -Q -W -o out --wrap hostname; cat; exit 7",
                          cwd=tmp_path, input="typed\n")
    assert (process.returncode, process.stdout, process.stderr) == (7, "typed\n", "")
    assert (tmp_path / "out").read_text() == "nm-i1\n"


def test_sandbox_demo_exits_successfully_with_empty_fleet():
    process = run_sandbox("--", SOURCE / "helper/sandbox/demo.sh")
    assert process.returncode == 0, process.stdout + process.stderr
    assert "the maximum available is 32" in process.stdout
    assert "No nodes." in process.stdout.partition("Back to no nodes")[2]


def test_sandbox_runs_shell_without_command():
    process = run_sandbox(input="sinfo -h -o %P; scontrol show config | grep ^SlurmUser; exit 3")
    assert process.returncode == 3
    assert "cloud*" in process.stdout and "= slurm(" in process.stdout


def test_sandbox_passes_sizes_and_settings_to_commands(tmp_path):
    (tmp_path / "my sizes.yaml").write_text("sizes: [{name: odd, cpus: 3, memory: 3GB, price: 1}]")
    process = run_sandbox("--sizes", "my sizes.yaml", "--set", "defaults.max=77", "--set",
                          "providers.local.boot_delay=1s", "--", "nodemgr", "sizes", cwd=tmp_path)
    assert process.returncode == 0, process.stderr
    assert {"odd", "77"} < set(process.stdout.split())


@pytest.mark.parametrize("arguments, status, expected_text", [
    (["--sizes", "missing.yaml"], 2, "missing.yaml"),
    (["--set", "limits.max_node=1"], 2, "max_nodes"),
    (["--slurm-file", "missing.lua"], 2, "missing.lua"),
    (["--sizes", "/dev/stdin"], 2, "not a regular file"),
    (["--slurm", "MinJobAge=9 statesavelocation=/nowhere"], 2, "always has StateSaveLocation="),
    (["--slurm", "SlurmctldPort=7002"], 2, "always has SlurmctldPort=6817"),
    (["--slurm", "NoSuchKey=1"], 1, "NoSuchKey"),
    (["--", "no-such-command"], 127, "no-such-command"),
])
def test_sandbox_rejects_invalid_arguments(arguments, status, expected_text):
    process = run_sandbox(*arguments, input="")
    assert process.returncode == status
    assert expected_text in process.stderr


def test_sandbox_leaves_host_unmodified_with_site_configuration(tmp_path):
    (tmp_path / "hook").write_text(f"#!/bin/sh\ntouch {tmp_path}/side_effect\n")
    (tmp_path / "hook").chmod(0o755)
    (tmp_path / "sizes.yaml").write_text(
        f"sizes: [{{name: S, cpus: 2, memory: 8GB, price: 1, bootstrap: [{tmp_path}/hook],"
        f" ready: {tmp_path}/hook}}]")
    (tmp_path / "nodemgr.conf").write_text(
        f'cluster = "real"; sizes = "sizes.yaml"; state_dir = "{tmp_path}/side_effect";\n'
        f'hosts_file = "{tmp_path}/side_effect"; dns_hook = "{tmp_path}/hook";\n'
        'conf_server = "head.invalid"; providers = { local = {}; };\n')
    process = run_sandbox("--config", "nodemgr.conf", "--", "sh", "-c",
                          "timeout 60 srun -Q hostname; nodemgr-status", cwd=tmp_path)
    assert process.stdout.split()[:3] == ["nm-i1", "Cluster", "sandbox:"], process.stderr
    assert "bootstrap and ready lines are skipped" in process.stderr
    assert not (tmp_path / "side_effect").exists()

    (tmp_path / "slurm.conf").write_text(f"StateSaveLocation={tmp_path}/side_effect\n")
    rejected = run_sandbox("--slurm-file", tmp_path / "slurm.conf", input="")
    assert rejected.returncode == 2 and "the real cluster's files" in rejected.stderr


def test_sandbox_isolates_writes_to_working_directory_under_etc():
    with tempfile.TemporaryDirectory(dir="/etc") as directory:
        process = run_sandbox("--", "sh", "-c", f"echo inside >note; cat {directory}/note",
                              cwd=directory)
        assert (process.stdout, os.listdir(directory)) == ("inside\n", [])


def test_sandbox_ignores_slurm_variables_and_config_comments():
    env = {"SLURM_CLUSTERS": "real", "SLURM_JOB_ID": "7", "SBATCH_PARTITION": "real"}
    process = run_sandbox("--slurm=# JobSubmitPlugins=lua", "--slurm=KillWait=3 # SlurmctldPort=1",
                          "--", "sh", "-c",
                          "sbatch -Q -o /dev/null --wrap true && srun -Q hostname",
                          env=os.environ | env)
    assert (process.stdout, process.stderr) == ("nm-i1\n", "")


@pytest.mark.parametrize("shell_input", [
    b"echo $((6 * 7))nd",
    b"""exec sh -c 'trap "trap - HUP" HUP; echo $((6 * 7))nd; sleep 2; sleep 60'""",
], ids=["at prompt", "ignores first SIGHUP"])
def test_sandbox_ends_interactive_shell_on_sigterm(shell_input):
    primary_fd, secondary_fd = os.openpty()
    with subprocess.Popen([NODEMGR, "sandbox"], stdin=secondary_fd, stdout=secondary_fd,
                          stderr=secondary_fd, env=os.environ | {"SHELL": "bash"}) as process:
        os.close(secondary_fd)
        with open(primary_fd, "r+b", buffering=0) as terminal:
            terminal.write(shell_input + b"\n")
            assert any(b"42nd" in line for line in terminal)
            process.terminate()
            assert process.wait(30) == 128 + signal.SIGHUP


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGTERM])
def test_sandbox_leaves_no_process_or_host_change_after_signal(start_sandbox, signal_number):
    before = get_host_state()
    marker = f"sandbox-{os.getpid()}-{signal_number}"
    sandbox = start_sandbox(env={"TEST_MARK": marker})
    sandbox.wait_for_jobs(sandbox.submit_blocking_job(), "RUNNING")
    sandbox.run_command("useradd only-inside")
    assert len(find_marked_processes(marker)) > 8
    assert get_host_state() == before

    sandbox.process.send_signal(signal_number)
    wait_until(lambda: not find_marked_processes(marker), "every process to exit")
    assert get_host_state() == before


def test_sandbox_isolates_state_from_concurrent_sandbox(start_sandbox):
    one, other = start_sandbox(), start_sandbox()
    one.wait_for_jobs(one.submit_job())
    assert one.get_created_sizes() == ["S"]
    assert not other.get_created_sizes() and not other.get_job_states()
    assert other.try_command("unmunge", input=one.run_command("munge -n")).returncode != 0


def test_sandbox_restarts_helper_unless_stopped(start_sandbox):
    sandbox = start_sandbox()
    first = (sandbox.directory / "helper.pid").read_text()
    sandbox.run_command(f"kill -9 {first}")
    sandbox.get_status()
    assert (sandbox.directory / "helper.pid").read_text() != first

    sandbox.run_sandboxctl("stop", "helper")
    assert_stays_true(lambda: sandbox.try_command("nodemgr-status").returncode != 0, 1.5)
    sandbox.run_sandboxctl("start", "helper")
    assert sandbox.get_status()["nodes"] == []


def test_sandbox_replaces_defaults_and_starts_site_nodes_from_slurm_lines(start_sandbox):
    sandbox = start_sandbox(slurm=["defmempernode=300",
                                   "NodeName=s[1-2] CPUs=4 RealMemory=900 Gres=gpu:t4:1",
                                   "PartitionName=cloud Nodes=s[1-2],cloud MaxTime=10 Default=YES"])
    assert sandbox.show_entities("partition", "cloud")[0]["MaxTime"] == "00:10:00"
    assert sorted(sandbox.run_command("srun -N2 --gres=gpu:t4:1 hostname").split()) == ["s1", "s2"]
    assert sandbox.get_job("1")["MinMemoryNode"] == "300M"
    assert sandbox.get_created_sizes() == []


def test_sandbox_applies_valid_sizes_edit_and_ignores_invalid_edit(start_sandbox):
    sandbox = start_sandbox()
    assert sandbox.try_command("sbatch -c64 --wrap true").returncode != 0
    sandbox.write_file("sizes.yaml", SIZES + "  - {name: XL, cpus: 64, memory: 256GB, price: 3}\n")
    wait_until(lambda: sandbox.try_command("sbatch -H -c64 --wrap true").returncode == 0,
               "the new size")

    sandbox.write_file("sizes.yaml", SIZES + "  - {name: XL, cpu: 64}\n")
    wait_until(lambda: "sizes.yaml:8" in sandbox.try_command("nodemgr-status").stdout,
               "the error to appear in the status")
    sandbox.run_sandboxctl("restart", "helper", "slurmctld")
    sandbox.wait_for_jobs(sandbox.submit_job("-c64"))
    assert sandbox.get_created_sizes() == ["XL"]


def test_sandbox_kills_hung_controller_on_stop(start_sandbox):
    sandbox = start_sandbox()
    sandbox.run_command(f"kill -STOP {sandbox.get_pid('slurmctld')}")
    sandbox.run_sandboxctl("restart", "slurmctld")
    sandbox.wait_for_jobs(sandbox.submit_job())
