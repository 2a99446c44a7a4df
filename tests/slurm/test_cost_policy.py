"""Tests the cost policy on real Slurm."""

from harness import wait_until


def test_cordon_excludes_small_long_job_from_large_node(start_sandbox):
    sandbox = start_sandbox()
    large_job = sandbox.submit_blocking_job("-c24 -t30", sentinel="big")
    sandbox.wait_for_jobs(large_job, "RUNNING")
    large_node = sandbox.get_job(large_job)["NodeList"]
    wait_until(lambda: "DRAIN" in sandbox.get_nodes()[large_node]["State"],
               "the large node to be cordoned")
    assert [node["state"] for node in sandbox.get_status()["nodes"]] == ["busy"]

    short_job = sandbox.submit_job("-c1 -t1")
    sandbox.wait_for_jobs(short_job)
    assert sandbox.get_job(short_job)["NodeList"] == large_node
    wait_until(lambda: "DRAIN" in sandbox.get_nodes()[large_node]["State"],
               "the large node to be cordoned again")

    long_job = sandbox.submit_blocking_job("-c1 -t24:00:00", sentinel="long")
    sandbox.wait_for_jobs(long_job, "RUNNING")
    sandbox.unblock_jobs("big")
    wait_until(lambda: list(sandbox.get_live_machines().values()) == ["S"],
               "only the small node to remain")
    assert sandbox.get_job(long_job)["JobState"] == "RUNNING"
    assert sandbox.get_created_sizes() == ["L", "S"]


def test_cordon_allows_steps_nodelist_jobs_and_jobs_without_helper(start_sandbox):
    sandbox = start_sandbox()
    large_job = sandbox.submit_blocking_job("-c24 -t30")
    sandbox.wait_for_jobs(large_job, "RUNNING")
    large_node = sandbox.get_job(large_job)["NodeList"]

    def wait_for_cordon():
        wait_until(lambda: "DRAIN" in sandbox.get_nodes()[large_node]["State"],
                   "the large node to be cordoned")

    wait_for_cordon()
    sandbox.run_command(f"srun --jobid={large_job} --overlap true")
    sandbox.wait_for_jobs(sandbox.submit_job(f"-c1 -t24:00:00 --nodelist={large_node}"))

    wait_for_cordon()
    sandbox.run_sandboxctl("stop", "helper")
    sandbox.wait_for_jobs(sandbox.submit_job("-c1 -t24:00:00"))
    sandbox.run_sandboxctl("start", "helper")
    wait_for_cordon()
    assert sandbox.get_created_sizes() == ["L"]


def test_planner_launches_one_node_per_job_with_packing_off(start_sandbox):
    sandbox = start_sandbox(settings={"packing": "off", "providers.local.boot_delay": "3s"})
    sandbox.wait_for_jobs(sandbox.submit_blocking_job("-c2 --array=1-4"), "RUNNING")
    assert sandbox.get_created_sizes() == ["S"] * 4
