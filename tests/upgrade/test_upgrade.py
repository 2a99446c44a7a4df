"""Upgrades nodemgr under running jobs on real Slurm. The default test run omits this directory:

    sudo ./quickstart test tests/upgrade

NODEMGR_OLD_REVISION selects the git revision to upgrade from. NODEMGR_OLD_PREFIX names an existing
installation to use instead of building one.
"""

import json
import time
from dataclasses import dataclass

import pytest

from harness import PREFIX, assert_stays_true, wait_until

# Each job selects one size with --constraint. The sizes `held` and `kept` have a 2 s idle timeout,
# so their nodes would be retired if the upgrade lost the capacity hold or the deletion protection.
SIZES = """\
defaults: {cpus: 2, memory: 8GB, price: 0.10, idle: 1h}
sizes:
  - {name: busy}
  - {name: idle}
  - {name: held, idle: 2s}
  - {name: kept, idle: 2s}
  - {name: stopped, idle: {after: 1s, down: false}}
  - {name: cordoned, cpus: 32, memory: 128GB, price: 1.40}
  - {name: stage1}
  - {name: stage2}
"""
INITIAL_NODES = [("busy", "busy"), ("busy", "busy"), ("cordoned", "busy"), ("held", "idle"),
                 ("idle", "idle"), ("kept", "idle"), ("stopped", "stopped")]  # (size, state)
OBSERVATION_S = 6  # Three times the idle timeout of `held` and `kept`.
LAUNCH_EVENTS = {"launch", "create", "learn", "join", "admit"}
BLOCKING_SCRIPT = "echo $SLURM_JOB_ID >>starts; until [ -e unblocked ]; do sleep 0.5; done"


@dataclass
class ClusterState:
    """The values that an upgrade must preserve."""
    status: dict
    events: list
    cloud_events: list
    job_costs: dict
    job_runs: dict  # The result of get_job_run, by job id.


def get_job_run(sandbox, job):
    fields = sandbox.get_job(job)
    return {key: fields.get(key) for key in ("JobState", "Restarts", "StartTime", "NodeList")}


def get_job_costs(sandbox):
    """Returns the cost of each job's own allocation, keyed by job id. Every nodemgr version reports
    the same value for it."""
    report = json.loads(sandbox.run_command("nodemgr-status --cost --by job --json"))
    return {item["name"]: item["jobs"] for item in report["charges"] if item["name"]}


def read_cluster_state(sandbox):
    return ClusterState(sandbox.get_status(), sandbox.get_events(), sandbox.get_cloud_events(),
                        get_job_costs(sandbox),
                        {job: get_job_run(sandbox, job) for job in sandbox.get_job_states()})


def get_node_name(sandbox, size):
    [name] = (node["name"] for node in sandbox.get_status()["nodes"] if node["size"] == size)
    return name


def wait_for_cordon(sandbox):
    name = get_node_name(sandbox, "cordoned")
    wait_until(lambda: "DRAIN" in sandbox.get_nodes()[name]["State"], f"{name} to be cordoned")


def populate_cluster(sandbox):
    """Creates the nodes of INITIAL_NODES, and returns the ids of the jobs that still run."""
    sandbox.run_command("nodemgr hold workshop --cpus 2 --with held")
    short_jobs = [sandbox.submit_blocking_job(f"-c2 -t30 -C {size}", "short")
                  for size in ("idle", "kept", "stopped")]
    running_jobs = [sandbox.submit_job(f"-t30 {options}", BLOCKING_SCRIPT)
                    for options in ("-N2 -c2 -C busy", "-c24 -C cordoned")]
    sandbox.wait_for_jobs(short_jobs + running_jobs, "RUNNING")
    sandbox.run_command(["nodemgr", "keep", get_node_name(sandbox, "kept")])
    wait_until(lambda: get_job_costs(sandbox).keys() >= set(short_jobs), "the jobs to have a cost")
    sandbox.unblock_jobs("short")
    sandbox.wait_for_jobs(short_jobs)
    wait_until(lambda: sorted((node["size"], node["state"])
                              for node in sandbox.get_status()["nodes"]) == INITIAL_NODES,
               f"the nodes to be {INITIAL_NODES}")
    wait_for_cordon(sandbox)
    return running_jobs


def install_new_version(sandbox):
    """Replaces the sandbox's commands, plugin and worker with those in PREFIX. As with a package
    upgrade, running processes continue to use the old files."""
    [plugin] = PREFIX.glob("lib*/**/job_submit_nodemgr.so")
    directory = sandbox.env["NODEMGR_SANDBOX"]
    sandbox.run_command(["mount", "--bind", PREFIX / "bin", f"{directory}/installed/bin"])
    sandbox.run_command(["install", plugin, plugin.with_name("nodemgr-worker"),
                         f"{directory}/plugins"])


def assert_running_versions(sandbox, helper_prefix, plugin_prefix):
    """Asserts that the helper runs from `helper_prefix`, and the worker from `plugin_prefix`."""
    [worker] = plugin_prefix.glob("lib*/**/nodemgr-worker")
    for daemon, executable in ("helper", helper_prefix / "bin/nodemgr-helper"), ("worker", worker):
        sandbox.run_command(["cmp", f"/proc/{sandbox.get_pid(daemon)}/exe", executable])


def assert_nodes_preserved(sandbox, before):
    """Asserts that the nodes of `before` are unchanged, and that no machine has left the fleet."""
    nodes = {node["name"]: node for node in sandbox.get_status()["nodes"]}
    slurm_nodes = sandbox.get_nodes()
    for node in before.status["nodes"]:
        assert nodes.get(node["name"]) == node
        assert node["name"] in slurm_nodes or node["state"] == "stopped"
    assert not [name for name, node in nodes.items() if node["outdated"]]
    new_cloud_events = sandbox.get_cloud_events()[len(before.cloud_events):]
    assert {event["verb"] for event in new_cloud_events} <= {"create"}


def assert_ledger_preserved(before, after):
    assert after.status["healthy"], after.status["problems"]
    assert after.status["holds"] == before.status["holds"]
    assert after.events[:len(before.events)] == before.events
    assert {event["event"] for event in after.events[len(before.events):]} <= LAUNCH_EVENTS
    for key in "period", "amount", "ends":
        assert after.status["budget"][key] == before.status["budget"][key]
    assert after.status["budget"]["spent"] > before.status["budget"]["spent"] > 0
    assert after.status["spent"] > before.status["spent"] > 0
    assert after.status["created"] == len(after.status["nodes"])
    for job, cost in before.job_costs.items():
        if before.job_runs[job]["JobState"] == "RUNNING":
            assert after.job_costs[job] > cost
        else:
            # The cost report carries rounding remainders from row to row, so a finished job's cost
            # can change by 1e-6.
            assert after.job_costs[job] == pytest.approx(cost, abs=1.5e-6)


def assert_upgrade_stage(sandbox, before, size):
    """Asserts that a new job runs on a new node of `size`, and that `before` is preserved."""
    sandbox.wait_for_jobs(sandbox.submit_job(f"-c2 -t5 -C {size}"))
    assert_stays_true(
        lambda: all(get_job_run(sandbox, job) == run for job, run in before.job_runs.items()),
        OBSERVATION_S, f"the jobs to remain {before.job_runs}")
    assert_nodes_preserved(sandbox, before)
    assert_ledger_preserved(before, read_cluster_state(sandbox))

    # A short job can run on the cordoned node only if nodemgr recognizes the drain reason.
    wait_for_cordon(sandbox)
    short_job = sandbox.submit_job("-c1 -t1 -C cordoned")
    sandbox.wait_for_jobs(short_job)
    assert sandbox.get_job(short_job)["NodeList"] == get_node_name(sandbox, "cordoned")
    wait_for_cordon(sandbox)


@pytest.mark.timeout(1800)  # The timeout includes the build of the old revision.
def test_upgrade_preserves_nodes_jobs_and_ledger(old_prefix, start_sandbox):
    wait_until(lambda: time.gmtime().tm_mon == time.gmtime(time.time() + 600).tm_mon,
               "at least 600 s to remain in the budget's month", timeout=610)
    sandbox = start_sandbox(SIZES, {"limits.budget": "1000/month"}, ["MinJobAge=3600"],
                            executable=old_prefix / "bin/nodemgr")
    running_jobs = populate_cluster(sandbox)
    pending_job = sandbox.submit_job("--hold -c2 -t5 -C stopped")
    over_budget_job = sandbox.submit_job("--hold -c24 -t 90-0")
    assert_running_versions(sandbox, old_prefix, old_prefix)
    before = read_cluster_state(sandbox)
    assert [hold["met"] for hold in before.status["holds"]] == [True]

    # Stage 1: the new helper serves the old plugin.
    install_new_version(sandbox)
    sandbox.run_sandboxctl("restart", "helper")
    assert_upgrade_stage(sandbox, before, "stage1")
    assert_running_versions(sandbox, PREFIX, old_prefix)

    # Stage 2: slurmctld restarts and loads the new plugin.
    sandbox.run_sandboxctl("restart", "slurmctld")
    assert_upgrade_stage(sandbox, before, "stage2")
    assert_running_versions(sandbox, PREFIX, PREFIX)

    # The new version restricts a job that the old submit hook left unrestricted.
    wait_until(lambda: sandbox.get_job(over_budget_job)["Features"] == "(nodemgr_site)",
               f"job {over_budget_job} to be restricted")

    # The new version restarts and destroys the machines that the old version launched.
    sandbox.run_command(["scontrol", "release", pending_job])
    sandbox.unblock_jobs()
    sandbox.wait_for_jobs([pending_job, *running_jobs])
    assert sorted((sandbox.work_directory / "starts").read_text().split()) == sorted(running_jobs)
    assert {job["Restarts"] for job in sandbox.show_entities("job")} == {"0"}
    assert sorted(sandbox.get_created_sizes()) == sorted(
        [size for size, _ in INITIAL_NODES] + ["stage1", "stage2"])
    sandbox.run_command(["nodemgr", "retire", get_node_name(sandbox, "kept")])
    sandbox.run_command("nodemgr wind-down")
    sandbox.wait_for_no_nodes()
    assert sandbox.get_job(over_budget_job)["Features"] == "(null)"
