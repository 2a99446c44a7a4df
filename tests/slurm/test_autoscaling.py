"""Tests the autoscaling cycle, with and without fleet limits: nodemgr launches the cheapest nodes
for pending jobs, and retires the nodes after the jobs finish."""

import pytest
from harness import SIZES, assert_stays_true, wait_until

PRICES = {"S": 0.10, "S2": 0.12, "M": 0.36, "L": 1.40, "G": 1.00}


def get_peak_total(sandbox, get_value):
    """Returns the maximum, over the cloud's log, of the sum of `get_value(size)` across live
    machines."""
    total = peak = 0
    for event in sandbox.get_cloud_events():
        total += {"create": 1, "destroy": -1}.get(event["verb"], 0) * get_value(event["size"])
        peak = max(peak, total)
    return round(peak, 6)


@pytest.mark.core
def test_autoscaler_launches_then_destroys_cheapest_node_for_single_job(start_sandbox):
    head, sizes = SIZES.split("sizes:\n")
    descending_by_price = head + "sizes:\n" + "".join(reversed(sizes.splitlines(keepends=True)))
    sandbox = start_sandbox(descending_by_price)
    for request in ("-c1", "-c6"):
        sandbox.wait_for_jobs(sandbox.submit_job(request))
        sandbox.wait_for_no_nodes()
    assert sandbox.get_created_sizes() == ["S", "M"]
    status = sandbox.get_status()
    assert (status["created"], status["destroyed"], status["price_per_hour"]) == (2, 2, 0)
    assert status["spent"] > 0


@pytest.mark.core
def test_planner_packs_small_jobs_on_one_node_when_cheaper(start_sandbox):
    sandbox = start_sandbox()
    with sandbox.pause_launches():
        jobs = [sandbox.submit_blocking_job("-c1 --mem=1G") for _ in range(8)]
    sandbox.wait_for_jobs(jobs, "RUNNING")
    assert sandbox.get_created_sizes() == ["M"]


def test_debounce_defers_launches_during_submission_burst(start_sandbox):
    sandbox = start_sandbox(settings={"defaults.idle": "1s"})

    def run_burst():
        initial_count = len(sandbox.get_created_sizes())
        jobs = [sandbox.submit_job("--hold -c1 --mem=1G", "sleep 1") for _ in range(8)]
        sandbox.wait_for_reason(jobs[-1], "not_eligible")
        # Each `nodemgr resume` triggers a pass.
        sandbox.run_command(
            "for i in $(seq 8); do nodemgr resume; done &"
            f"for job in {' '.join(jobs)}; do echo release $job; sleep 0.06; done | scontrol;"
            "wait $!")
        sandbox.wait_for_jobs(jobs)
        sandbox.wait_for_no_nodes()
        return sandbox.get_created_sizes()[initial_count:]

    # A loaded host can stall long enough to split the eight jobs across passes, so allow ten
    # attempts.
    assert any(run_burst() == ["M"] for _ in range(10)), sandbox.get_created_sizes()


def test_debounce_bounds_launch_deferral_under_continuous_updates(start_sandbox):
    sandbox = start_sandbox()
    held = sandbox.submit_job("--hold")
    sandbox.spawn_command(
        f"for i in $(seq 9000); do echo update JobId={held} Comment=$i; sleep 0.02; done"
        " | scontrol >/dev/null")
    wait_until(lambda: "Comment" in sandbox.get_job(held), "the changes to begin")
    sandbox.wait_for_jobs(sandbox.submit_job())


def test_planner_selects_size_by_memory_disk_and_features(start_sandbox):
    sandbox = start_sandbox("""\
sizes:
  - {name: plain, cpus: 2, memory: 4GB, price: 0.1}
  - {name: highmem, cpus: 2, memory: 32GB, price: 0.2}
  - {name: bigdisk, cpus: 2, memory: 4GB, disk: 100GB, price: 0.3}
  - {name: fastdisk, cpus: 2, memory: 4GB, features: [nvme], price: 0.4}
""")
    with sandbox.pause_launches():
        jobs = [sandbox.submit_job(f"-c2 {option}")
                for option in ("--mem=20G", "--tmp=80G", "-C nvme")]
    sandbox.wait_for_jobs(jobs)
    assert sorted(sandbox.get_created_sizes()) == ["bigdisk", "fastdisk", "highmem"]


def test_planner_uses_booting_and_free_resources_before_launching(start_sandbox):
    sandbox = start_sandbox(settings={"providers.local.boot_delay": "4s"})
    first = sandbox.submit_blocking_job("-c5")
    wait_until(sandbox.get_created_sizes, "a node to be launched")
    second = sandbox.submit_blocking_job("-c2")
    sandbox.wait_for_jobs([first, second], "RUNNING")
    sandbox.wait_for_jobs(sandbox.submit_job("-c1"))
    assert sandbox.get_created_sizes() == ["M"]


@pytest.mark.core
def test_plugin_rejects_infeasible_jobs_and_skips_ineligible_jobs(start_sandbox):
    sandbox = start_sandbox()
    for request, expected_text in [("-c64", ("CPU", "32")), ("--mem=500G", ("memory",))]:
        process = sandbox.try_command(f"sbatch {request} --wrap true")
        assert process.returncode != 0
        assert all(text in process.stderr for text in expected_text), process.stderr

    held = sandbox.submit_job("--hold")
    for job in (held, sandbox.submit_job(f"--dependency=afterok:{held}"),
                sandbox.submit_job("--begin=tomorrow")):
        sandbox.wait_for_reason(job, "not_eligible")
    assert sandbox.get_created_sizes() == []


def test_planner_launches_in_priority_order_under_max_nodes(start_sandbox):
    sandbox = start_sandbox("sizes: [{name: S, cpus: 2, memory: 8GB, price: 0.10}]",
                            {"limits.max_nodes": 2})
    with sandbox.pause_launches():
        jobs = [sandbox.submit_blocking_job(f"-c2 --nice={nice}") for nice in (0, -10, -30, -20)]
    sandbox.wait_for_jobs(jobs[2:], "RUNNING")
    for job in jobs[:2]:
        sandbox.wait_for_reason(job, "node_cap")
    sandbox.unblock_jobs()
    sandbox.wait_for_jobs(jobs)
    assert sandbox.get_created_sizes() == ["S", "S"]


def test_planner_falls_back_to_next_size_at_size_max(start_sandbox):
    sandbox = start_sandbox(SIZES.replace("price: 0.10", "price: 0.10, max: 1"),
                            {"packing": "false"})
    jobs = [sandbox.submit_blocking_job("-c2") for _ in range(3)]
    sandbox.wait_for_jobs(jobs, "RUNNING")
    assert sorted(sandbox.get_created_sizes()) == ["S", "S2", "S2"]


def test_planner_launches_for_cheaper_jobs_when_price_limit_blocks_job(start_sandbox):
    sandbox = start_sandbox(settings={"limits.max_price_per_hour": 1})
    expensive_job = sandbox.submit_job("-c32")
    sandbox.wait_for_reason(expensive_job, "price_cap")
    sandbox.wait_for_jobs(sandbox.submit_job("--array=1-30 -c2", "sleep 2"))
    assert 0.8 < get_peak_total(sandbox, PRICES.get) <= 1
    assert sandbox.get_job(expensive_job)["JobState"] == "PENDING"


@pytest.mark.parametrize("setting, get_value, limit", [
    ("limits.max_price_per_hour", PRICES.get, 1.5),
    ("limits.max_nodes", lambda size: 1, 2),
], ids=["price", "nodes"])
def test_planner_avoids_large_job_starvation_under_small_job_arrivals(
        start_sandbox, setting, get_value, limit):
    sandbox = start_sandbox(settings={setting: limit, "defaults.idle": "10m"})
    sandbox.submit_job("--array=1-2000 -c2 -C S -o /dev/null", "sleep $((2 + $$ % 3))")
    wait_until(lambda: "RUNNING" in sandbox.get_job_states().values(), "the stream to start")
    sandbox.wait_for_jobs(sandbox.submit_job("-c32 --nice=-10000"))
    assert "PENDING" in sandbox.get_job_states().values()
    assert get_peak_total(sandbox, get_value) <= limit


def test_autoscaler_replaces_hung_instance_after_boot_timeout(start_sandbox):
    sandbox = start_sandbox(settings={"timeouts.boot": "12s", "providers.local.hung_boots": 1})
    job = sandbox.submit_job()
    sandbox.wait_for_jobs(job)
    assert "i1" not in sandbox.get_live_machines()
    assert len(sandbox.get_created_sizes()) == 2


def test_autoscaler_keeps_busy_node_past_idle_timeout(start_sandbox):
    sandbox = start_sandbox(settings={"defaults.idle": "1s"})
    job = sandbox.submit_blocking_job()
    sandbox.wait_for_jobs(job, "RUNNING")
    assert_stays_true(lambda: sandbox.get_live_machines() == {"i1": "S"}, 4)
    sandbox.unblock_jobs()
    sandbox.wait_for_jobs(job)
    sandbox.wait_for_no_nodes()
