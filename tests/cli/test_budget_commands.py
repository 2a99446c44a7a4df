"""Tests grant, reprice, wind-down and the budget views against a real helper."""

import contextlib
import csv
import time

import pytest
from harness import wait_until
from standalone_helper import Site
from test_status import CommandRunner

BUDGETS = ["limits.budget=100/month", "limits.account_budgets.lab=10/month",
           "limits.account_budgets.other=0/month", "limits.user_budgets.default=5/month"]


@pytest.fixture
def cli():
    with contextlib.closing(Site()) as site:
        runner = CommandRunner(site, *BUDGETS)
        runner.helper.run_pass()
        yield runner


def get_balances(cli, options=""):
    return {balance["name"]: balance
            for balance in cli.get_json_output(f"nodemgr-status --budgets {options}")["budgets"]}


def test_budget_view_with_filter_lists_matching_balances(cli):
    cli.helper.run_pass({"commitments": [{"scope": "account", "name": "lab", "amount": 4000000}]})
    balances = get_balances(cli)
    assert {name: balance["available"] for name, balance in balances.items()} == {
        None: 100, "lab": 6, "other": 0, "default": 5}
    assert cli.get_json_output("nodemgr-status")["budgets"] == list(balances.values())
    assert "1 of 3 exhausted (account other)" in cli.get_stdout("nodemgr-status")
    assert {"lab", "other"} & set(get_balances(cli, "--account LAB")) == {"lab"}
    assert set(get_balances(cli, "--user ann")) == {None, "default"}
    rows = list(csv.DictReader(cli.get_stdout("nodemgr-status --budgets --csv").splitlines()))
    assert (rows[1]["name"], rows[1]["committed"]) == ("lab", "4.00")
    assert max(map(len, cli.get_stdout("nodemgr-status --budgets").splitlines())) <= 80


def test_grant_adds_to_one_budget_and_undo_revokes_amount(cli):
    cli.get_stdout("nodemgr grant 2.5 --account Lab")
    cli.get_stdout("nodemgr grant 1 --user ann")
    cli.get_stdout("nodemgr grant 30")
    cli.get_stdout("nodemgr grant --undo 10")
    assert {name: balance["available"] for name, balance in get_balances(cli).items()} == {
        None: 120, "lab": 12.5, "other": 0, "ann": 6, "default": 5}
    result = cli.run_command("nodemgr grant 1 --account unknown")
    assert result.returncode and "unknown" in result.stderr


def test_reprice_corrects_account_costs_and_budget_spending(cli):
    node, = cli.helper.launch_instances(offer="M")
    start_s = int(time.time())
    cli.helper.run_pass(
        {"usage": [{"job": "7", "uid": 1, "user": "ann", "account": "lab", "share": 0.25,
                    "node": node["name"], "start_s": start_s}]},
        changes=[{"instance": node["id"], "from": old_state, "to": new_state}
                 for old_state, new_state in (("booting", "joining"), ("joining", "busy"))])
    wait_until(lambda: time.time() > start_s + 2)
    cli.destroy_all_instances()
    wait_until(lambda: not cli.helper.get_instances(), "the instance to be deleted")
    report = cli.get_json_output("nodemgr-status --cost --by account --account lab")
    item, = report["charges"]
    assert item["unused"] == pytest.approx(3 * item["jobs"], abs=1e-5) and item["jobs"] > 0
    assert cli.get_json_output("nodemgr-status --cost --account other")["total"] == 0

    cli.get_stdout("nodemgr reprice M 36 --since 1h")
    total = cli.get_json_output("nodemgr-status --cost --account lab")["total"]
    assert total == pytest.approx(100 * report["total"], abs=1e-3)
    assert get_balances(cli)["lab"]["spent"] == pytest.approx(total, abs=1e-3)


def test_waiting_view_filters_by_account(cli):
    cli.helper.run_pass({"waiting": [
        {"reason": "budget", "message": "m", "count": 1, "jobs": [job], "account": account}
        for job, account in (("1", "lab"), ("2", "other"))]})
    pending_jobs = cli.get_json_output("nodemgr-status --waiting --account other")["waiting"]
    assert [job["id"] for job in pending_jobs] == ["2"]


def test_wind_down_waits_for_later_pass_without_edited_jobs(cli):
    result = cli.run_command("nodemgr wind-down --timeout 100ms")
    assert result.returncode == 1 and "have not been read since" in result.stderr
    cli.helper.run_pass({"edited_job_count": 2, "taken_s": int(time.time()) + 5})
    result = cli.run_command("nodemgr wind-down --timeout 100ms")
    assert result.returncode == 1 and "2 jobs left to restore" in result.stderr
    cli.helper.run_pass({"taken_s": int(time.time()) + 5})
    assert "no job is edited" in cli.get_stdout("nodemgr wind-down --timeout 10s")


@pytest.mark.parametrize("command_line, expected_error", [
    ("grant", "expected one AMOUNT"),
    ("grant 0", "AMOUNT: '0' must be more than 0"),
    ("grant 5/day", "AMOUNT: '5/day'"),
    ("grant 5 --account a --user b", "not both"),
    ("reprice S", "expected SIZE and PRICE"),
    ("reprice S 2000000", "PRICE: '2000000' must be at most"),
    ("reprice S 1 --since 7", "--since: "),
    ("reprice S 1 --since 1h --until 2h", "--since '1h' is not before --until '2h'"),
])
def test_grant_and_reprice_reject_invalid_arguments(workspace, command_line, expected_error):
    assert expected_error in workspace.get_input_error(*command_line.split())
