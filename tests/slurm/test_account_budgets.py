"""Tests account and user budgets and chargeback with a real slurmdbd. The tests share one sandbox,
but each has its own accounts and users, and its own size and partition, which share one name."""

import json
import re

import pytest

from harness import wait_until
from job_kinds import JobGroup, skip_test_near_month_end, wait_for_idle_nodes

SIZES = """\
defaults: {cpus: 8, memory: 32GB, price: 60, features: [fast], idle: 1h}
sizes:
  - {name: labs, partitions: [labs]}
  - {name: users, partitions: [users]}
  - {name: billed, partitions: [billed], cpus: 64, memory: 256GB, idle: 3s}
"""
# A node costs 1 currency unit per minute.
SETTINGS = {"limits.account_budgets.science": "20/month",
            "limits.account_budgets.default": "100000/month",
            "limits.user_budgets.carol": "20/month"}
PARENT_ACCOUNTS = {"science": "root", "physics": "science", "optics": "physics", "arts": "root",
                   "law": "root", "history": "root"}
DEFAULT_ACCOUNTS = {"ann": "optics", "bob": "arts", "carol": "law", "dave": "law",
                    "erin": "history"}
OVER_BUDGET = "--time=30"


@pytest.fixture(scope="module")
def sandbox(start_module_sandbox):
    skip_test_near_month_end()
    sandbox = start_module_sandbox(SIZES, SETTINGS, options=["--accounting"])
    for account, parent in PARENT_ACCOUNTS.items():
        sandbox.run_command(f"sacctmgr -i add account {account} Parent={parent}")
    for user, account in DEFAULT_ACCOUNTS.items():
        sandbox.run_command(
            f"useradd --no-log-init {user} && sacctmgr -i add user {user} Account={account}")
    wait_until(lambda: "UserName=erin(" in sandbox.run_command("scontrol show assoc flags=assoc"),
               "slurmctld to have the last association")
    return sandbox


def get_cost_report(sandbox, options):
    return json.loads(sandbox.run_command(f"nodemgr-status --cost --json {options}"))


@pytest.mark.core
def test_parent_account_budget_blocks_only_descendants_until_grant(sandbox):
    blocked_jobs = JobGroup(sandbox, "optics", f"-p labs {OVER_BUDGET}", user="ann")
    assert all("limits.account_budgets.science" in message
               for message in blocked_jobs.wait_for_reason("budget"))
    assert "labs" not in sandbox.get_created_sizes()

    JobGroup(sandbox, "arts", f"-p labs {OVER_BUDGET}", user="bob").wait_for_completion()
    wait_for_idle_nodes(sandbox, 2)
    blocked_jobs.assert_stays_pending()

    sandbox.run_command("nodemgr grant 10000 --account science")
    blocked_jobs.wait_for_completion()
    charges = wait_until(lambda: get_cost_report(sandbox, "--by user --account science")["charges"],
                         "the parent account to have a cost")
    assert [item["name"] for item in charges] == ["ann"]


def test_user_budget_blocks_only_matching_user_until_grant(sandbox):
    blocked_job = sandbox.submit_job(f"-p users {OVER_BUDGET}", user="carol")
    assert "limits.user_budgets.carol" in sandbox.wait_for_reason(blocked_job, "budget")
    sandbox.wait_for_jobs(sandbox.submit_job(f"-p users {OVER_BUDGET}", user="dave"))
    sandbox.wait_for_jobs(sandbox.submit_job("-p users --time=1", user="carol"))
    assert sandbox.get_job(blocked_job)["JobState"] == "PENDING"

    sandbox.run_command("nodemgr grant 1000 --user carol")
    sandbox.wait_for_jobs(blocked_job)


@pytest.mark.core
def test_chargeback_reports_full_node_cost_in_sacct_for_single_job(sandbox):
    job = sandbox.submit_blocking_job("-p billed -c1 --time=5", user="erin")
    sandbox.wait_for_jobs(job, "RUNNING")
    wait_until(lambda: any(item["jobs"] for item in get_cost_report(
        sandbox, "--by job --account history")["charges"]), "the job to have a cost")
    sandbox.unblock_jobs()
    sandbox.wait_for_jobs(job)
    wait_until(lambda: "billed" not in [node["size"] for node in sandbox.get_status()["nodes"]],
               "the instance to be destroyed")

    [node_cost] = (item["total"] for item in get_cost_report(sandbox, "--by size")["charges"]
                   if item["name"] == "billed")
    [item] = get_cost_report(sandbox, "--by account --account history")["charges"]
    assert item["total"] == pytest.approx(node_cost, rel=0.01)
    assert item["unused"] == pytest.approx(63 * item["jobs"], rel=0.01)
    assert item["boot"] + item["idle"] == pytest.approx(
        item["total"] - item["jobs"] - item["unused"], abs=1e-5)
    assert item["idle"] > 0

    command = f"sacct --noheader --allocations --parsable2 --jobs={job} --format=AdminComment"
    recorded_cost = wait_until(lambda: re.search(r"cost[ =](\d+\.\d+)",
                                                 sandbox.run_command(command)),
                               "sacct to show the job's cost", 150)
    assert float(recorded_cost[1]) == pytest.approx(node_cost, abs=0.011)
