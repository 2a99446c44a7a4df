"""Tests that limits.budget decides which jobs start on cloud nodes, on real Slurm."""

import json
import re

import pytest

from harness import wait_until
from job_kinds import (SITE_NODE_NAMES, JobGroup, build_site_conf, is_site_only, occupy_site_nodes,
                       skip_test_near_month_end, wait_for_idle_nodes)

# A node costs 0.01 per minute, so a budget of 50 covers a test's total boot and idle time.
BUDGET = {"limits.budget": "50/month"}
# 20 days cost 288 per node, of which at least 144 falls in one monthly budget period.
OVER_BUDGET = "--time=20-0"
WITHIN_BUDGET = "--time=1"
QUEUE_POSITION_KEYS = ("SubmitTime", "EligibleTime", "AccrueTime", "Priority", "TimeLimit")
FIFO_PRIORITY = "PriorityType=priority/basic"


def build_sizes_yaml(**fields):
    size = {"name": "S", "cpus": 8, "memory": "32GB", "price": 0.6, "features": ["fast"],
            "idle": "1h"}
    return json.dumps({"sizes": [size | fields]})


def set_budget(sandbox, amount):
    sandbox.run_command(
        ["sed", "-i", f'/^limits/c limits = {{ max_nodes = 20; budget = "{amount}/month"; }};',
         sandbox.env["NODEMGR_CONF"]])
    wait_until(lambda: (sandbox.get_status()["budget"] or {}).get("amount") == amount,
               f"limits.budget to be {amount}")


def count_job_updates(sandbox):
    match = re.search(r"REQUEST_UPDATE_JOB .*?count:(\d+)", sandbox.run_command("sdiag"))
    return int(match[1]) if match else 0


@pytest.mark.core
def test_admission_restricts_over_budget_jobs_to_site_nodes(start_sandbox):
    sandbox = start_sandbox(build_sizes_yaml(), BUDGET, build_site_conf())
    occupy_site_nodes(sandbox)
    blocked_jobs = JobGroup(sandbox, "blocked", OVER_BUDGET)
    assert all("limits.budget" in message for message in blocked_jobs.wait_for_reason("budget"))
    unlimited_job = JobGroup(sandbox, "unlimited", "", ["batch"])
    assert all("--time" in message for message in unlimited_job.wait_for_reason("budget"))
    assert not sandbox.get_created_sizes()

    admitted_jobs = JobGroup(sandbox, "admitted", WITHIN_BUDGET)
    admitted_jobs.wait_for_completion()
    assert not admitted_jobs.get_node_names() & SITE_NODE_NAMES
    wait_for_idle_nodes(sandbox, 2)
    blocked_jobs.assert_stays_pending()

    sandbox.unblock_jobs()
    for jobs in blocked_jobs, unlimited_job:
        jobs.wait_for_completion()
        assert jobs.get_node_names() <= SITE_NODE_NAMES


@pytest.mark.core
def test_admission_preserves_job_age_and_priority_until_budget_increase(start_sandbox):
    """The jobs are submitted before the budget is set, so the worker restricts them, not the submit
    hook."""
    sandbox = start_sandbox(build_sizes_yaml(), slurm=[FIFO_PRIORITY])
    with sandbox.pause_launches():
        jobs = JobGroup(sandbox, "blocked", OVER_BUDGET)
        jobs.wait_for_reason("paused")
        wait_until(lambda: ["Unknown"] not in jobs.get_fields("AccrueTime").values(),
                   "the jobs to accrue age")
        queue_positions = jobs.get_fields(*QUEUE_POSITION_KEYS)
        set_budget(sandbox, 50)
    jobs.wait_for_reason("budget")
    sandbox.write_file("sizes.yaml", build_sizes_yaml(min=2))
    wait_for_idle_nodes(sandbox, 2)
    jobs.assert_stays_pending()
    assert jobs.get_fields(*QUEUE_POSITION_KEYS) == queue_positions

    set_budget(sandbox, 100000)
    jobs.wait_for_completion()
    assert queue_positions.items() <= jobs.get_fields(*QUEUE_POSITION_KEYS).items()


def test_backfill_starts_other_user_job_behind_blocked_backlog(start_sandbox):
    """Jobs that wait for site nodes stop the main scheduler, so bf_max_job_user is required."""
    sandbox = start_sandbox(
        build_sizes_yaml(), {"limits.user_budgets.nobody": "1/month"},
        [*build_site_conf(), FIFO_PRIORITY,
         "SchedulerParameters=bf_interval=1,bf_max_job_test=10,bf_max_job_user=5"])
    occupy_site_nodes(sandbox)
    backlog = [sandbox.submit_job(OVER_BUDGET, user="nobody") for _ in range(20)]
    sandbox.wait_for_jobs(sandbox.submit_job(OVER_BUDGET))
    job_states = sandbox.get_job_states()
    assert {job_states[job] for job in backlog} == {"PENDING"}
    assert sandbox.get_created_sizes() == ["S"]


def test_grant_admits_only_jobs_within_next_period_budget(start_sandbox):
    skip_test_near_month_end()
    sandbox = start_sandbox(build_sizes_yaml(price=60), {"limits.budget": "10/month"})
    spanning_jobs = JobGroup(sandbox, "spanning", "--time=32-0", ["batch", "array", "salloc"])
    short_jobs = JobGroup(sandbox, "short", "--time=30", ["batch", "array", "salloc"])
    short_jobs.wait_for_reason("budget")
    assert not sandbox.get_created_sizes()

    # The grant exceeds the total cost of `spanning_jobs`, but expires with the current month.
    sandbox.run_command("nodemgr grant 1000000")
    short_jobs.wait_for_completion()
    wait_for_idle_nodes(sandbox, 1)
    spanning_jobs.wait_for_reason("budget")
    spanning_jobs.assert_stays_pending()


def test_admission_starts_only_array_tasks_within_budget(start_sandbox):
    skip_test_near_month_end()
    sandbox = start_sandbox(build_sizes_yaml(min=4, price=12), {"limits.budget": "30/month"})
    wait_for_idle_nodes(sandbox, 4)
    # Each task commits a cost of 10: 50 minutes at 12 per hour.
    array = sandbox.submit_blocking_job("--array=1-4 --exclusive --time=50")

    def count_running_tasks():
        return list(sandbox.get_job_states().values()).count("RUNNING")

    wait_until(lambda: count_running_tasks() >= 2, "two tasks to start")
    sandbox.wait_for_jobs(sandbox.submit_job(f"--exclusive {WITHIN_BUDGET}"))
    assert count_running_tasks() == 2

    # A task that ends early releases its unspent committed cost.
    sandbox.unblock_jobs()
    sandbox.wait_for_jobs(array)


@pytest.mark.core
def test_admission_reevaluates_job_on_time_limit_or_partition_update(start_sandbox):
    sandbox = start_sandbox(build_sizes_yaml(min=1), BUDGET,
                            [*build_site_conf(), "PartitionName=site Nodes=site[1-2]"])
    occupy_site_nodes(sandbox)
    wait_for_idle_nodes(sandbox, 1)
    moved_job, extended_job, shortened_job = (
        sandbox.submit_job(options, user="nobody")
        for options in (f"-p site {OVER_BUDGET}", f"--hold {WITHIN_BUDGET}", OVER_BUDGET))
    sandbox.wait_for_reason(shortened_job, "budget")

    sandbox.run_command(f"scontrol update JobId={moved_job} Partition=cloud", user="nobody")
    sandbox.run_command(f"scontrol update JobId={extended_job} TimeLimit=20-0 && "
                        f"scontrol release {extended_job}")
    for job in moved_job, extended_job:
        sandbox.wait_for_reason(job, "budget")
    sandbox.run_command(f"scontrol update JobId={shortened_job} TimeLimit=1", user="nobody")
    sandbox.wait_for_jobs(shortened_job)
    for job in moved_job, extended_job:
        assert sandbox.get_job(job)["JobState"] == "PENDING"

    sandbox.run_command(f"scontrol update JobId={moved_job} Partition=site", user="nobody")
    sandbox.unblock_jobs()
    sandbox.wait_for_jobs([moved_job, extended_job])
    assert {sandbox.get_job(job)["NodeList"]
            for job in (moved_job, extended_job)} <= SITE_NODE_NAMES


@pytest.mark.core
def test_admission_fails_closed_while_helper_is_down(start_sandbox):
    sandbox = start_sandbox(build_sizes_yaml(min=2), BUDGET)
    wait_for_idle_nodes(sandbox, 2)
    sandbox.run_sandboxctl("stop", "helper")
    wait_until(lambda: is_site_only(sandbox.get_job(sandbox.submit_job(f"--hold {WITHIN_BUDGET}"))),
               "the submit hook's allowance to expire")
    jobs = JobGroup(sandbox, "unchecked", WITHIN_BUDGET)
    jobs.assert_stays_pending()
    sandbox.run_sandboxctl("start", "helper")
    jobs.wait_for_completion()


def test_restriction_blocks_jobs_during_worker_outage_and_restart(start_sandbox):
    sandbox = start_sandbox(build_sizes_yaml(min=2), BUDGET)
    wait_for_idle_nodes(sandbox, 2)
    worker_pid = sandbox.get_pid("worker")
    sandbox.run_command(["kill", "-STOP", worker_pid])
    jobs = JobGroup(sandbox, "blocked", OVER_BUDGET)
    jobs.assert_stays_pending()
    sandbox.run_command(["kill", "-KILL", worker_pid])
    jobs.wait_for_reason("budget")
    constraints = jobs.get_fields("Features", "Prefer")

    sandbox.run_sandboxctl("restart", "slurmctld")
    early_job = JobGroup(sandbox, "early", OVER_BUDGET, ["batch"])
    sandbox.wait_for_jobs(sandbox.submit_job(f"-N2 {WITHIN_BUDGET}"))
    jobs.assert_stays_pending()
    assert not early_job.get_node_names()
    assert jobs.get_fields("Features", "Prefer") == constraints


@pytest.mark.parametrize("settings", [{}, {"limits.budget": "100000/month"}],
                         ids=["no_policy", "ample_budget"])
def test_admission_sends_no_update_for_admitted_jobs(start_sandbox, settings):
    sandbox = start_sandbox(build_sizes_yaml(), settings)
    jobs = JobGroup(sandbox, "admitted", "--time=60")
    jobs.wait_for_completion()
    assert "nodemgr_site" not in str(jobs.get_fields("Features", "Prefer"))
    assert count_job_updates(sandbox) == 0


def test_worker_writes_pending_reason_and_restores_jobs_on_wind_down(start_sandbox):
    sandbox = start_sandbox(build_sizes_yaml(), BUDGET)
    jobs = JobGroup(sandbox, "blocked", OVER_BUDGET)
    annotated_job = sandbox.submit_job(OVER_BUDGET, user="nobody")
    sandbox.run_command(f"scontrol update JobId={annotated_job} AdminComment=ticket-7")
    command = f"squeue --noheader --jobs={annotated_job} --Format=admin_comment:500"
    wait_until(lambda: re.search(r"ticket-7 .*limits\.budget.*size=S price=0\.6/h max_cost=288\.00",
                                 sandbox.run_command(command, user="nobody")),
               "the AdminComment to have the reason, size, price and maximum cost")

    sandbox.run_command("nodemgr wind-down")
    assert {job["JobName"]: (job["Features"], job.get("Prefer", "(null)"))
            for job in jobs.list_jobs()} == dict.fromkeys(jobs.job_names, ("(null)", "(null)")) | {
        "blocked-alternatives": ("fast|nodemgr", "(null)"),
        "blocked-counted": ("fast*2", "(null)"),
        "blocked-prefer": ("(null)", "fast")}
    assert {job["JobId"]: job["AdminComment"] for job in sandbox.show_entities("job")
            if job.get("AdminComment")} == {annotated_job: "ticket-7"}
    assert sandbox.get_job(sandbox.submit_job(OVER_BUDGET))["Features"] == "(null)"


def test_admission_blocks_only_launches_if_site_nodes_lack_feature(start_sandbox):
    sandbox = start_sandbox(build_sizes_yaml(), BUDGET, build_site_conf(),
                            options=["--no-site-features"])
    occupy_site_nodes(sandbox)
    jobs = JobGroup(sandbox, "unrestricted", OVER_BUDGET)
    short_job = sandbox.submit_job(WITHIN_BUDGET)
    wait_until(lambda: "nodemgr_site" in sandbox.get_waiting_entry(short_job).get("message", ""),
               "the pending reason to name the missing feature")
    assert "nodemgr_site" in str(sandbox.get_status()["problems"])
    assert "nodemgr_site" in sandbox.try_command("nodemgr doctor").stdout

    sandbox.unblock_jobs()
    jobs.wait_for_completion()
    sandbox.wait_for_jobs(short_job)
    assert not sandbox.get_created_sizes()


@pytest.mark.core
@pytest.mark.parametrize("idle, command", [("2s", "true"), ("1h", "nodemgr wind-down")],
                         ids=["idle_timeout", "wind_down"])
def test_retirement_releases_empty_nodes_in_maintenance_reservation(start_sandbox, idle, command):
    sandbox = start_sandbox(build_sizes_yaml(idle=idle))
    job = sandbox.submit_blocking_job("-N2 --time=5")
    sandbox.wait_for_jobs(job, "RUNNING")
    sandbox.run_command("scontrol create Reservation=r Users=daemon StartTime=now Duration=60 "
                        "Nodes=ALL Flags=MAINT,IGNORE_JOBS")
    sandbox.unblock_jobs()
    sandbox.wait_for_jobs(job)
    sandbox.run_command(command)
    wait_until(lambda: not sandbox.get_live_machines(), "both instances to be destroyed")

    sandbox.run_command("scontrol delete Reservation=r")
    wait_until(lambda: not sandbox.get_managed_node_names(), "both nodes to be deleted")
    assert sandbox.get_created_sizes() == ["S", "S"]
