"""Tests that nodes for a multi-node job are provisioned all-or-nothing."""

import pytest

from harness import assert_stays_true, wait_until

SIZES = """\
defaults: {idle: 2s}
sizes:
  - {name: S, cpus: 2, memory: 8GB, price: 0.10}
  - {name: G, cpus: 8, memory: 32GB, gpus: 1, price: 1.00}
"""
WAIT_FOR_DONE_FILE = "until [ -e done ]; do sleep 0.2; done"


def test_planner_launches_missing_nodes_for_job_larger_than_fleet(start_sandbox):
    sandbox = start_sandbox(SIZES, {"defaults.idle": "1h"})
    sandbox.wait_for_jobs(sandbox.submit_job("-N7"))
    multinode_job, gpu = sandbox.submit_job("-N10",
                                            "srun hostname"), sandbox.submit_job("--gpus=1 -c4")
    sandbox.wait_for_jobs([multinode_job, gpu])
    assert len(set(sandbox.read_job_output(multinode_job).split())) == 10
    assert sandbox.get_created_sizes().count("G") == 1
    assert len(sandbox.get_created_sizes()) in (10, 11)


@pytest.mark.core
def test_idle_timeout_skips_joined_nodes_until_gang_completes(start_sandbox):
    sandbox = start_sandbox(SIZES)
    sandbox.set_fault("boot_jitter", 10)
    sandbox.wait_for_jobs(sandbox.submit_job("-N10"))
    assert sandbox.get_created_sizes() == ["S"] * 10


def test_idle_timeout_skips_node_while_second_node_boots(start_sandbox):
    sandbox = start_sandbox(SIZES, {"defaults.idle": "4s"})
    first = sandbox.submit_blocking_job("--exclusive")
    sandbox.wait_for_jobs(first, "RUNNING")
    sandbox.set_fault("boot_delay", 8)
    sandbox.unblock_jobs()
    sandbox.wait_for_jobs(first)
    job = sandbox.submit_job("-N2 --exclusive", "sleep 999")
    sandbox.wait_for_jobs(job, "RUNNING")
    assert sandbox.get_created_sizes() == ["S", "S"] and not sandbox.get_cloud_events("destroy")


def test_planner_launches_one_replacement_after_gang_boot_failure(start_sandbox):
    sandbox = start_sandbox(SIZES)
    sandbox.set_fault("failed_boots", 1)
    sandbox.wait_for_jobs(sandbox.submit_job("-N3"))
    assert sandbox.get_created_sizes() == ["S"] * 4


def test_planner_skips_launch_when_gang_exceeds_node_limit(start_sandbox):
    sandbox = start_sandbox(SIZES.replace("gpus: 1,", "gpus: 1, max: 1,"), {"limits.max_nodes": 3})
    multinode_job = sandbox.submit_job("-N4")
    het_job = sandbox.submit_job("-c1 : -N2 --gres=gpu:1")
    assert "4 nodes" in sandbox.wait_for_reason(multinode_job, "node_cap")
    sandbox.wait_for_reason(f"{het_job}+0", "node_cap")
    assert_stays_true(lambda: not sandbox.get_created_sizes(), 2)
    sandbox.run_command(f"scancel {het_job}")
    sandbox.wait_for_jobs(sandbox.submit_job("-N2"))
    assert sandbox.get_created_sizes() == ["S", "S"]


def test_planner_launches_gang_in_one_provider_and_zone(start_sandbox):
    sandbox = start_sandbox("""\
sizes:
  - {name: size_a, provider: a, cpus: 2, memory: 8GB, price: 0.10, max: 2}
  - {name: size_b, provider: b, cpus: 2, memory: 8GB, price: 0.12}
""", config="""providers = {
  a = { driver = "local"; };
  b = { driver = "local"; zones = ["x", "y"]; };
};""")
    sandbox.set_fault("capacity", 2, "size_b@x")
    job = sandbox.submit_blocking_job("-N2 --exclusive : -N1 --exclusive")
    sandbox.wait_for_jobs(job, "RUNNING")
    wait_until(lambda: len(sandbox.get_live_machines()) == 3,
               "the partial launch in zone x to be destroyed")
    alive = [event for event in sandbox.get_cloud_events("create")
             if event["id"] in sandbox.get_live_machines()]
    assert {(event["size"], event["zone"]) for event in alive} == {("size_b", "y")}
    assert "size_a" not in sandbox.get_created_sizes()


@pytest.mark.parametrize("options, lost_ids", [
    ("-N3 -c2", "i1 i2"), ("-N3 -c2", "i2 i3"), ("-N3 -c2", "i1"), ("-N2 -c2 : -c2", "i1 i2 i3"),
    ("-c2 : -c2 : -c2", "i2 i3")])
def test_retirement_preserves_requeued_pending_job_across_reconfigure(
        start_sandbox, options, lost_ids):
    """Slurm 22.05 would leave the job COMPLETING permanently if one of its former nodes were
    deleted."""
    sandbox = start_sandbox(settings={"timeouts.drain": "5s", "defaults.idle": "1s"})
    job = sandbox.submit_blocking_job(options)
    sandbox.wait_for_jobs(job, "RUNNING")
    sandbox.run_command("nodemgr pause")
    for id in lost_ids.split():
        sandbox.run_sandboxctl("halt", id)
    wait_until(lambda: len(sandbox.get_cloud_events("destroy")) == 3,
               "the job's instances to be destroyed")
    sandbox.run_command("scontrol reconfigure; nodemgr resume")
    sandbox.unblock_jobs()
    sandbox.wait_for_jobs(job)
    sandbox.wait_for_no_nodes_after_requeue()
    assert "refusal" not in sandbox.read_log("helper")
    assert "marked it down" not in sandbox.read_log("helper")


@pytest.mark.parametrize("options, final_state",
                         [("--requeue", "COMPLETED"), ("--no-requeue", "NODE_FAIL")])
def test_retirement_preserves_completing_job_of_lost_node_across_reconfigure(
        start_sandbox, options, final_state):
    """After the reconfigure, Slurm 22.05 leaves the surviving node COMPLETING, so that node is
    retired at timeouts.drain."""
    sandbox = start_sandbox(settings={"timeouts.drain": "15s", "defaults.idle": "1s"})
    sandbox.add_slow_epilog(WAIT_FOR_DONE_FILE)
    job = sandbox.submit_blocking_job(f"-N2 -c2 {options}")
    sandbox.wait_for_jobs(job, "RUNNING")
    sandbox.run_sandboxctl("halt", "i2")
    wait_until(lambda: sandbox.get_cloud_events("destroy"), "the lost instance to be destroyed")
    sandbox.run_command("scontrol reconfigure")
    assert sandbox.get_job(job)["JobState"] == "COMPLETING"
    sandbox.unblock_jobs("done")
    sandbox.unblock_jobs()
    sandbox.wait_for_jobs(job, final_state)
    sandbox.wait_for_no_nodes_after_requeue()


def test_retirement_deletes_former_nodes_of_requeued_job_at_max_node_count(start_sandbox):
    sandbox = start_sandbox("sizes: [{name: S, cpus: 2, memory: 8GB, price: 0.10, idle: 1s}]",
                            {"timeouts.drain": "5s", "limits.max_job_nodes": 4},
                            ["MaxNodeCount=13"])
    job = sandbox.submit_blocking_job("-N4 -c2")
    sandbox.wait_for_jobs(job, "RUNNING")
    sandbox.run_command("nodemgr pause")
    for id in "i1", "i2":
        sandbox.run_sandboxctl("halt", id)
    wait_until(lambda: len(sandbox.get_cloud_events("destroy")) == 4,
               "the job's instances to be destroyed")
    sandbox.set_fault("boot_delay", 3)
    sandbox.run_command("nodemgr resume")
    sandbox.unblock_jobs()
    sandbox.wait_for_jobs(job)
    assert sandbox.get_created_sizes() == ["S"] * 8


def test_retirement_stops_unrelated_idle_node_during_hung_requeue(start_sandbox):
    sandbox = start_sandbox(SIZES.replace("idle: 2s", "idle: {after: 2s, down: false}"))
    sandbox.add_slow_epilog(f"[ $SLURM_JOB_ID != 1 ] || {WAIT_FOR_DONE_FILE}")
    job = sandbox.submit_blocking_job("-c2")
    sandbox.wait_for_jobs(job, "RUNNING")
    sandbox.wait_for_jobs(sandbox.submit_job("-c2", f"scontrol requeuehold {job}"))
    wait_until(lambda: sandbox.get_cloud_events("stop"), "the second node to stop")
    assert not sandbox.get_cloud_events("destroy")


def test_retirement_releases_finished_node_on_requeue_during_epilog(start_sandbox):
    """After the requeue, Slurm 26.05 lists, as the job's nodes, only the node that is still in its
    epilog. Earlier versions leave that node COMPLETING."""
    sandbox = start_sandbox(SIZES.replace("idle: 2s", "idle: 8s"), {"timeouts.drain": "25s"})
    sandbox.add_slow_epilog(f"[ $SLURMD_NODENAME != nm-i2 ] || {WAIT_FOR_DONE_FILE}")
    job = sandbox.submit_blocking_job("-N2 -c2")
    sandbox.wait_for_jobs(job, "RUNNING")
    wait_until(lambda: [node["state"] for node in sandbox.get_status()["nodes"]] == ["busy"] * 2)
    sandbox.unblock_jobs()
    wait_until(lambda: "idle" in [node["state"] for node in sandbox.get_status()["nodes"]])
    sandbox.run_command(f"scontrol requeuehold {job}")
    wait_until(lambda: sandbox.get_cloud_events("destroy"), "the first instance to be destroyed")
    assert "COMPLETING" in sandbox.get_nodes()["nm-i2"]["State"]
    sandbox.run_command("scontrol reconfigure")
    sandbox.unblock_jobs("done")
    wait_until(lambda: not sandbox.get_live_machines(), "the second instance to be destroyed")
    sandbox.wait_for_jobs(job, "PENDING")
    sandbox.run_command(f"scancel {job}")
    sandbox.wait_for_no_nodes_after_requeue()


def test_retirement_preserves_het_job_when_component_is_cancelled(start_sandbox):
    """nodemgr must not mark `released_node` DOWN, although the job `requeued` refers to it, because
    Slurm would then requeue both components of `het_job`."""
    sandbox = start_sandbox(SIZES.replace("idle: 2s", "idle: 5s"))
    sandbox.add_slow_epilog(
        f"[ $SLURM_JOB_ID != 3 -o $SLURMD_NODENAME != nm-i3 ] || {WAIT_FOR_DONE_FILE}")
    het_job = sandbox.submit_blocking_job("-c2 : -c2")
    sandbox.wait_for_jobs(het_job, "RUNNING")
    released_node = sandbox.get_job(f"{het_job}+1")["NodeList"]
    requeued = sandbox.submit_blocking_job("-N2 -c2 --hold")
    sandbox.run_command(f"scancel {het_job}+1; scontrol release {requeued}")
    sandbox.wait_for_jobs(requeued, "RUNNING")
    wait_until(lambda: [node["state"] for node in sandbox.get_status()["nodes"]] == ["busy"] * 3)
    sandbox.run_command(f"scontrol requeuehold {requeued}")
    wait_until(lambda: "DRAIN" in sandbox.get_nodes()[released_node]["State"],
               f"{released_node} to reach its idle timeout")
    assert_stays_true(lambda: sandbox.get_job(f"{het_job}+0")["JobState"] == "RUNNING", 3)
    sandbox.unblock_jobs("done")
    wait_until(lambda: len(sandbox.get_live_machines()) == 1, "the other nodes to be destroyed")
    assert sandbox.get_job(f"{het_job}+0")["Restarts"] == "0"


def test_planner_launches_original_node_count_for_requeued_job(start_sandbox):
    """Slurm does not report the maximum node count of a job that has already run."""
    sandbox = start_sandbox(SIZES.replace("gpus: 1, ", ""))
    job = sandbox.submit_blocking_job("-N1 -n8")
    sandbox.wait_for_jobs(job, "RUNNING")
    sandbox.run_sandboxctl("halt", sandbox.get_job(job)["NodeList"])
    wait_until(lambda: sandbox.get_job(job)["Restarts"] == "1" and
               sandbox.get_job(job)["JobState"] == "RUNNING")
    assert sandbox.get_created_sizes() == ["G", "G"]
