"""Tests the effect of settings and admin commands on a fleet on real Slurm."""

import json

from harness import assert_stays_true, wait_until


def build_sizes_yaml(**fields):
    defaults = {"name": "S", "cpus": 2, "memory": "8GB", "price": 0.1, "idle": "2s"}
    return json.dumps({"sizes": [defaults | fields]})


def get_node_states(sandbox):
    return sorted(node["state"] for node in sandbox.get_status()["nodes"])


def wait_for_states(sandbox, *expected):
    wait_until(lambda: get_node_states(sandbox) == sorted(expected), f"the nodes to be {expected}")


def test_budget_blocks_launches_across_restart_and_keeps_jobs_when_exhausted(start_sandbox):
    sandbox = start_sandbox(build_sizes_yaml(price=60), {"limits.budget": "70/month"})
    too_long = sandbox.submit_job("-c2 --time=600")
    sandbox.wait_for_reason(too_long, "budget")
    sandbox.run_command(["scancel", too_long])
    job = sandbox.submit_blocking_job("-c1 --time=5")
    sandbox.wait_for_jobs(job, "RUNNING")
    # The modify hook rejects the TimeLimit update until its job index lists the job as running.
    wait_until(lambda: not sandbox.try_command(
        f"scontrol update JobId={job} TimeLimit=UNLIMITED").returncode, "the update to succeed", 30)
    wait_until(lambda: sandbox.get_status()["budget"]["unbounded"], "the overrun to be unbounded")
    sandbox.write_file("sizes.yaml", build_sizes_yaml(price=72000))
    wait_for_states(sandbox, "draining")

    sandbox.run_sandboxctl("restart", "helper")
    later_job = sandbox.submit_job("-c1 --time=1")
    assert "spent" in sandbox.wait_for_reason(later_job, "budget")
    sandbox.unblock_jobs()
    sandbox.wait_for_jobs(job)
    sandbox.wait_for_no_nodes()
    assert sandbox.get_created_sizes() == ["S"]

    cost_report = json.loads(sandbox.run_command("nodemgr-status --cost --by job --json"))
    assert job in [item["name"] for item in cost_report["charges"]]
    assert cost_report["total"] == sandbox.get_status()["spent"] >= 70


def test_idle_timeout_retires_only_idle_nodes_and_requeues_no_job(start_sandbox):
    sandbox = start_sandbox(build_sizes_yaml(idle="1s"))
    long_jobs = [sandbox.submit_blocking_job("-c2") for _ in range(2)]
    short_jobs = [sandbox.submit_blocking_job("-c2", "short") for _ in range(2)]
    sandbox.wait_for_jobs(long_jobs + short_jobs, "RUNNING")
    sandbox.unblock_jobs("short")
    sandbox.run_command(
        "for gap in $(seq 1.1 0.3 2.7); do sbatch -c2 --wrap 'echo >>ran'; sleep $gap; done")
    wait_until(lambda: (sandbox.work_directory / "ran").exists() and
               (sandbox.work_directory / "ran").read_text() == "\n" * 6)
    wait_for_states(sandbox, "busy", "busy")
    assert set(sandbox.get_nodes()) == {sandbox.get_job(job)["NodeList"] for job in long_jobs}
    assert {job["Restarts"] for job in sandbox.show_entities("job")} == {"0"}


def test_config_reload_applies_size_edits_without_requeueing_jobs(start_sandbox):
    sandbox = start_sandbox(build_sizes_yaml())
    sandbox.write_file("sizes.yaml", build_sizes_yaml(min=2))
    wait_for_states(sandbox, "idle", "idle")
    job = sandbox.submit_blocking_job("-c1")
    sandbox.wait_for_jobs(job, "RUNNING")
    old_node = sandbox.get_job(job)["NodeList"]

    sandbox.write_file("sizes.yaml", build_sizes_yaml(min=2, price=0.2))
    wait_until(lambda: sandbox.get_status()["price_per_hour"] == 0.4, "the new price")
    assert len(sandbox.get_created_sizes()) == 2
    sandbox.write_file("sizes.yaml", build_sizes_yaml(max=1, idle="never"))
    wait_for_states(sandbox, "busy")

    sandbox.write_file("sizes.yaml", build_sizes_yaml(type="newer"))
    wait_for_states(sandbox, "draining")
    assert sandbox.get_status()["nodes"][0]["outdated"]
    new_job = sandbox.submit_job("-c1")
    sandbox.wait_for_jobs(new_job)
    assert sandbox.get_job(new_job)["NodeList"] != old_node
    sandbox.unblock_jobs()
    sandbox.wait_for_jobs(job)
    sandbox.wait_for_no_nodes()
    assert sandbox.get_job(job)["Restarts"] == "0"


def test_static_capacity_starts_job_without_boot_with_size_min(start_sandbox):
    sandbox = start_sandbox(build_sizes_yaml(min=1))
    wait_for_states(sandbox, "idle")
    sandbox.set_fault("hung_boots", 100)
    sandbox.wait_for_jobs(sandbox.submit_job())
    assert sandbox.get_created_sizes() == ["S"]


def test_idle_timeout_retires_nodes_after_reconfigure_and_controller_restart(start_sandbox):
    sandbox = start_sandbox(build_sizes_yaml(idle="8s"))
    sandbox.wait_for_jobs(sandbox.submit_job("-N3"))
    sandbox.run_command("scontrol reconfigure")
    sandbox.run_sandboxctl("restart", "slurmctld")
    sandbox.wait_for_no_nodes()


def test_idle_policy_stops_idle_node_and_restarts_it_for_new_job(start_sandbox):
    sandbox = start_sandbox(build_sizes_yaml(idle={"after": "1s", "down": False}))
    for _ in range(2):
        sandbox.wait_for_jobs(sandbox.submit_job())
        wait_for_states(sandbox, "stopped")
        assert not sandbox.get_nodes()
    assert sandbox.get_created_sizes() == ["S"]
    sandbox.run_command("nodemgr wind-down")
    sandbox.wait_for_no_nodes()


def test_capacity_hold_keeps_nodes_and_pause_blocks_launches(start_sandbox):
    sandbox = start_sandbox(build_sizes_yaml(idle="1s"))
    sandbox.run_command("nodemgr hold class --cpus 1 --count 2 --strategy strict-spread")
    wait_for_states(sandbox, "idle", "idle")
    sandbox.run_command("nodemgr pause")
    sandbox.run_sandboxctl("kill", "helper")
    sandbox.run_sandboxctl("start", "helper")
    sandbox.wait_for_jobs(sandbox.submit_job("-N2"))
    multinode_job = sandbox.submit_job("-N3")
    sandbox.wait_for_reason(multinode_job, "paused")
    assert_stays_true(lambda: len(sandbox.get_live_machines()) == 2, 2)
    assert "class" in sandbox.run_command("nodemgr hold --json")

    sandbox.run_command("nodemgr resume")
    sandbox.wait_for_jobs(multinode_job)
    wait_for_states(sandbox, "idle", "idle")
    sandbox.run_command("nodemgr hold --release class")
    sandbox.wait_for_no_nodes()
    assert len(sandbox.get_created_sizes()) == 3


def test_admin_commands_protect_retire_and_wind_down_running_nodes(start_sandbox):
    sandbox = start_sandbox(build_sizes_yaml(idle="1s"), {"timeouts.drain": "2s"})
    job = sandbox.submit_blocking_job("-N2")
    sandbox.wait_for_jobs(job, "RUNNING")
    kept, other = sorted(sandbox.get_nodes())
    sandbox.run_command(["nodemgr", "keep", kept])
    sandbox.run_command(["scontrol", "update", f"NodeName={kept}", "State=DRAIN",
                         "Reason=maintenance"])
    sandbox.unblock_jobs()
    wait_until(lambda: list(sandbox.get_nodes()) == [kept], f"{other} to be deleted")
    assert_stays_true(lambda: sandbox.get_nodes()[kept]["Reason"].startswith("maintenance"), 4)
    sandbox.run_command(["nodemgr", "retire", kept])
    sandbox.wait_for_no_nodes()

    sandbox.write_file("sizes.yaml", build_sizes_yaml(min=2))
    job = sandbox.submit_blocking_job(sentinel="last")
    sandbox.wait_for_jobs(job, "RUNNING")
    wind_down = sandbox.spawn_command("nodemgr wind-down")
    wait_for_states(sandbox, "draining")
    sandbox.unblock_jobs("last")
    assert wind_down.wait(90) == 0
    sandbox.wait_for_no_nodes()
    sandbox.wait_for_jobs(job)


def test_helper_rebuilds_lost_ledger_without_ending_running_job(start_sandbox):
    sandbox = start_sandbox(build_sizes_yaml(), {"limits.budget": "100/day"})
    job = sandbox.submit_blocking_job("-c2 --time=10")
    sandbox.wait_for_jobs(job, "RUNNING")
    sandbox.run_sandboxctl("stop", "helper")
    ledger, = sandbox.directory.glob("*/ledger.db")
    ledger.with_name("ledger.db-wal").unlink(missing_ok=True)
    ledger.write_text("overwritten by mistake")
    sandbox.run_sandboxctl("start", "helper")
    wait_for_states(sandbox, "busy")
    later_job = sandbox.submit_job("-c2 --time=10")
    assert "ledger was lost" in sandbox.wait_for_reason(later_job, "paused")
    sandbox.run_command("nodemgr resume")
    assert sandbox.get_status()["healthy"]
    sandbox.unblock_jobs()
    sandbox.wait_for_jobs([job, later_job])
    sandbox.wait_for_no_nodes()
    assert ledger.with_name("ledger.db.corrupt").read_text() == "overwritten by mistake"
