"""Tests the plugin's behaviour inside slurmctld."""

import subprocess

import pytest

from harness import PREFIX, assert_stays_true, wait_until

LUA_POLICY = """
function slurm_job_submit(job, partitions, uid)
    if job.comment == nil then
        slurm.log_user("a comment is required")
        return slurm.ERROR
    end
    if job.comment == "shrink" then
        job.pn_min_memory = 1000
    end
    return slurm.SUCCESS
end
function slurm_job_modify(changes, job, partitions, uid)
    return slurm.SUCCESS
end
"""


def test_plugin_exports_only_slurm_entry_points():
    [plugin] = PREFIX.glob("lib*/**/job_submit_nodemgr.so")
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", "-j", plugin], text=True)
    assert set(symbols.split()) == {"init", "fini", "job_submit", "job_modify", "plugin_name",
                                    "plugin_type", "plugin_version"}


@pytest.mark.parametrize("order", ["lua,nodemgr", "nodemgr,lua"])
def test_plugin_runs_jobs_when_loaded_with_lua_plugin(start_sandbox, order):
    sandbox = start_sandbox(slurm=[f"JobSubmitPlugins={order}"],
                            files={"job_submit.lua": LUA_POLICY})
    assert "comment is required" in sandbox.try_command("sbatch --wrap true").stderr
    rejected = sandbox.try_command("sbatch --comment=big --mem=999G --wrap true")
    assert rejected.returncode and "maximum available" in rejected.stderr
    sandbox.wait_for_jobs(sandbox.submit_job("--comment=shrink --mem=999G"))
    assert sandbox.get_created_sizes() == ["S"]


@pytest.mark.core
def test_plugin_logs_once_and_accepts_jobs_on_persistent_helper_error(start_sandbox):
    sandbox = start_sandbox()
    sandbox.run_sandboxctl("stop", "helper")
    job = sandbox.submit_job()

    def get_error_lines():
        return [line for line in sandbox.read_log("slurmctld").splitlines()
                if "does not answer" in line]

    wait_until(get_error_lines)
    assert_stays_true(lambda: len(get_error_lines()) <= 2, 4)
    assert "maximum available" in sandbox.try_command("sbatch -c99 --wrap true").stderr
    sandbox.run_sandboxctl("start", "helper")
    sandbox.wait_for_jobs(job)
    assert "nodemgr: working again" in sandbox.read_log("slurmctld")


def test_plugin_resumes_launches_after_unload_and_reload(start_sandbox):
    sandbox = start_sandbox()

    def set_submit_plugins(plugins):
        sandbox.run_command(
            f"sed -i 's/^JobSubmitPlugins=.*/JobSubmitPlugins={plugins}/' $SLURM_CONF; "
            "scontrol reconfigure")

    set_submit_plugins("all_partitions")
    sandbox.wait_for_no_workers()
    job = sandbox.submit_job()
    assert_stays_true(lambda: not sandbox.get_created_sizes(), 4)
    assert not sandbox.get_worker_pids()
    set_submit_plugins("nodemgr")
    sandbox.wait_for_jobs(job)
    assert sandbox.get_created_sizes() == ["S"]


def test_retirement_of_planned_node_does_not_crash_slurmctld(start_sandbox):
    """Deleting a node in the PLANNED state crashes slurmctld 22.05.8."""
    sandbox = start_sandbox(settings={"limits.max_nodes": 1})
    first = sandbox.submit_blocking_job("-c2")
    sandbox.wait_for_jobs(first, "RUNNING")
    # This job exceeds limits.max_nodes, but backfill plans its first component on the only node.
    sandbox.submit_job("-c2 : -N2")
    sandbox.unblock_jobs()
    wait_until(lambda: any("PLANNED" in node["State"] for node in sandbox.get_nodes().values()))
    sandbox.wait_for_no_nodes()
    assert_stays_true(lambda: sandbox.get_job(first)["JobState"] == "COMPLETED", 3)


def test_plugin_skips_expansion_of_oversized_node_list(start_sandbox):
    sandbox = start_sandbox(slurm=["NodeName=own[1-9] CPUs=1", "PartitionName=site Nodes=own[1-9]"])
    too_long, short = sandbox.submit_job("-H"), sandbox.submit_job("-H")
    sandbox.run_command(
        f"scontrol update JobId={too_long} ExcNodeList={','.join(['own[1-9]'] * 2300)};"
        f"scontrol update JobId={short} ExcNodeList=own[1-9]; scontrol release {too_long}")
    wait_until(lambda: "--exclude is too long" in sandbox.wait_for_reason(too_long, "not_eligible"))
    sandbox.run_command(f"scontrol release {short}")
    sandbox.wait_for_jobs(short)
