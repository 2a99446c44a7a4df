"""Tests nodemgr-status and the administration commands against a real helper."""

import contextlib
import csv
import json
import os
import pty
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import PREFIX, assert_stays_true, wait_until
from standalone_helper import Site

INJECTION_STRING = "=cmd|'x'\x1b[2J\u202e\n"
PENDING_GROUPS = [
    {"reason": "booting", "message": "its node is booting", "count": 4, "jobs": ["10-12", "20+1"]},
    {"reason": "node_cap", "message": INJECTION_STRING, "uid": 1, "count": 6,
     "jobs": ["7_[1-9:2,30%4]"]},
]
PLANNED_NODES = [{"offer": "S", "size": "S", "price": 100000, "jobs": ["10", "11"]},
                 {"offer": "M", "size": "M", "price": 360000, "jobs": ["12", "20+1"]}]


class CommandRunner:
    def __init__(self, site, *settings):
        self.site = site
        self.helper = site.start_helper(*settings)

    def build_argv(self, line):
        program, *args = line.split()
        return [PREFIX / "bin" / program, *args]

    def run_command(self, line, *extra_args):
        return subprocess.run([*self.build_argv(line), *extra_args], env=self.helper.env,
                              capture_output=True, text=True, timeout=60)

    def get_stdout(self, line, *extra_args):
        result = self.run_command(line, *extra_args)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    def get_json_output(self, line):
        return json.loads(self.get_stdout(line, "--json"))

    def destroy_all_instances(self):
        """Waits for the next provider listing and then releases all instances, because an instance
        whose machine was never listed is deleted only after a long timeout."""
        start_s = time.time()
        wait_until(
            lambda: self.get_json_output("nodemgr-status")["providers"][0]["listed"] > start_s,
            "a listing")
        self.helper.release_all_instances()

    def get_terminal_output(self, line, **env):
        controller_fd, terminal_fd = pty.openpty()
        subprocess.run(self.build_argv(line), env=self.helper.env | {"TERM": "xterm"} | env,
                       stdout=terminal_fd, check=True, timeout=60)
        os.close(terminal_fd)
        with open(controller_fd, "rb", buffering=0) as output:
            return output.read(65536).decode()


@pytest.fixture
def cli():
    with contextlib.closing(Site()) as site:
        yield CommandRunner(site)


@pytest.fixture(scope="module")
def shared_cli():
    """A read-only fixture: a helper with pending jobs and three booting instances (S, S and M)."""
    with contextlib.closing(Site()) as site:
        runner = CommandRunner(site, "limits.budget=1/month", "limits.max_price_per_hour=5")
        runner.helper.launch_instances(2, "S")
        runner.helper.launch_instances(1, "M")
        runner.helper.run_pass({"waiting": PENDING_GROUPS, "planned": PLANNED_NODES,
                                "unbounded": True})
        yield runner


def test_status_json_lists_nodes_and_jobs(shared_cli):
    status = shared_cli.get_json_output("nodemgr-status")
    assert [(n["size"], n["state"], n["price"]) for n in status["nodes"]] == [
        ("S", "booting", 0.1), ("S", "booting", 0.1), ("M", "booting", 0.36)]
    assert [job["id"] for job in status["waiting"]] == ["10", "11", "12", "20+1", "7_[1-9:2,30%4]"]
    assert status["waiting"][-1] == {
        "id": "7_[1-9:2,30%4]", "reason": "node_cap", "message": INJECTION_STRING}
    assert (status["price_per_hour"], status["created"], status["destroyed"]) == (0.56, 3, 0)
    assert status["budget"]["unbounded"] and status["budget"]["worst_overrun"] is None


def test_overview_shows_health_costs_nodes_and_reasons(shared_cli):
    output = " ".join(shared_cli.get_stdout("nodemgr-status").split())
    for part in ("test: healthy; Slurm read", "0.56 USD/h; limit 5.00/h", "of 1.00 a month",
                 "overrun unbounded", "M 1 0.36 1 booting S 2 0.20 2 booting",
                 "4 booting its node is booting"):
        assert part in output


def test_overview_fits_80_columns_with_large_fleet(cli):
    cli.site.write_file("sizes.yaml", "".join(
        f"- {{name: size-{n}-{'x' * 40}, cpus: 2, memory: 8GB, price: 1}}\n" for n in range(12)))
    wait_until(lambda: len(cli.get_json_output("nodemgr sizes")["sizes"]) == 12, "the new sizes")
    cli.helper.run_pass(launches=[{"offer": f"size-{n}-{'x' * 40}"} for n in range(12)])
    reasons = "no_size node_cap price_cap budget quota slurm_limit refused_by_slurm".split()
    cli.helper.run_pass({"waiting": [
        {"reason": reason, "message": f"{n} " + "word " * 100, "count": 1000, "jobs": ["1-1000"]}
        for n in range(9) for reason in reasons]})
    lines = cli.get_stdout("nodemgr-status").splitlines()
    assert max(map(len, lines)) <= 80 and len(lines) <= 24
    assert ["8", "others", "8", "8.00"] in [line.split()[:4] for line in lines]
    assert "27000 others see --waiting" in " ".join(lines[-1].split())


@pytest.mark.parametrize("view", ["", "--waiting", "--waiting --parsable", "--waiting --csv",
                                  "--job 7_3"])
def test_status_escapes_untrusted_message(shared_cli, view):
    output = shared_cli.get_stdout(f"nodemgr-status {view}")
    assert "cmd" in output and "\x1b" not in output and "\u202e" not in output
    if "--parsable" in view:
        assert [line.count("|") for line in output.splitlines()] == [4, 4, 4]
    if "--csv" in view:
        assert list(csv.DictReader(output.splitlines()))[1]["why"].startswith("'=cmd")


def test_status_uses_color_only_on_terminal(shared_cli):
    assert "\x1b[32m" in shared_cli.get_terminal_output("nodemgr-status")
    assert "\x1b" not in shared_cli.get_terminal_output("nodemgr-status", NO_COLOR="1")


def test_status_filters_select_matching_rows(shared_cli):
    output = shared_cli.get_stdout("nodemgr-status --parsable --noheader --size S")
    assert output == "S|booting|2|0|0.20\n"
    status = shared_cli.get_json_output("nodemgr-status --nodes --size M,L --state BOOTING")
    assert len(status["nodes"]) == 1
    assert shared_cli.get_json_output("nodemgr-status --nodes --state idle")["nodes"] == []
    status = shared_cli.get_json_output("nodemgr-status --waiting --reason booting")
    assert len(status["waiting"]) == 4
    assert len(shared_cli.get_json_output("nodemgr-status --waiting --user daemon")["waiting"]) == 1


@pytest.mark.parametrize("job, expected_ids, expected_sizes", [
    ("11", ["11"], ["S"]), ("20", ["20+1"], ["M"]), ("7", ["7_[1-9:2,30%4]"], []),
    ("7_9", ["7_9"], []), ("7_30", ["7_30"], []), ("7_4", [], []), ("1", [], []), ("13", [], []),
])
def test_job_view_matches_ranges_arrays_and_het_jobs(shared_cli, job, expected_ids, expected_sizes):
    response = shared_cli.get_json_output(f"nodemgr-status --job {job}")
    assert [pending_job["id"] for pending_job in response["waiting"]] == expected_ids
    assert [node["size"] for node in response["launch"]] == expected_sizes


def test_job_view_prints_reason_and_launches(shared_cli):
    assert shared_cli.get_stdout("nodemgr-status --job 12").splitlines() == [
        "Job 12 waits (booting): its node is booting.",
        "Launched for this job and any jobs that share its nodes: 1 x M at 0.36 USD/h."]
    output = shared_cli.get_stdout("nodemgr-status --job 99")
    assert "job 99 is not waiting for a cloud node" in output


def test_job_view_lists_current_and_past_allocations(cli):
    def get_allocations(job):
        return [(allocation["id"], allocation["node"], allocation["size"], allocation["price"],
                 allocation["end"] is not None)
                for allocation in cli.get_json_output(f"nodemgr-status --job {job}")["ran"]]

    helper = cli.helper
    node = helper.launch_instances(offer="M")[0]["name"]
    start_s = int(time.time())
    usage = [{"job": job, "uid": 1, "share": 0.1, "node": node, "start_s": start_s}
             for job in ("7_1", "7_12", "70", "8+1")]
    helper.run_pass({"usage": usage})
    assert get_allocations("7") == [
        ("7_1", node, "M", 0.36, False), ("7_12", node, "M", 0.36, False)]
    assert cli.get_stdout("nodemgr-status --job 8").split()[6:10] == ["8+1", node, "M", "0.36"]
    cli.destroy_all_instances()
    wait_until(lambda: not helper.get_instances(), "the instance to be deleted")
    assert get_allocations("7_1") == [("7_1", node, "M", 0.36, True)]

    usage = [record | {"job": f"9_{n}", "uid": 2} for n, record in enumerate(usage[:2])]
    for privacy_flags, expected_owner_count, expected_other_count in [
            ({}, 2, 2), ({"private_jobs": True}, 2, 0), ({"private_nodes": True}, 0, 0)]:
        helper.run_pass(privacy_flags | {"usage": usage})
        histories = [helper.send_request("stays", user, query={"job": "9"})["history"]
                     for user in ("bin", "nobody")]
        assert [len(history.get("stays", [])) for history in histories] == [
            expected_owner_count, expected_other_count]


def test_plan_shows_live_plan_without_input_files(shared_cli):
    plan = shared_cli.get_json_output("nodemgr plan")
    assert [(node["size"], node["jobs"]) for node in plan["launch"]] == [
        ("S", ["10", "11"]), ("M", ["12", "20+1"])]
    assert [job["reason"] for job in plan["waiting"]] == ["node_cap"]


def test_events_view_applies_filters_and_limit(shared_cli):
    events = shared_cli.get_json_output("nodemgr-status --events --size M --since 1h")["events"]
    assert events[0]["event"] == "launch" and {event["size"] for event in events} == {"M"}
    output = shared_cli.get_stdout("nodemgr-status --events --limit 2 --noheader")
    assert len(output.splitlines()) == 2


def test_cost_view_sums_to_total_for_each_grouping(cli):
    helper = cli.helper
    node, = helper.launch_instances(offer="L")
    start_s = int(time.time())
    usage = {"job": "7", "uid": 1, "user": "=ann", "account": "lab", "share": 0.5,
             "node": node["name"], "start_s": start_s}
    transitions = [{"instance": node["id"], "from": old_state, "to": new_state}
                   for old_state, new_state in (("booting", "joining"), ("joining", "busy"))]
    helper.run_pass({"usage": [usage]}, changes=transitions)
    wait_until(lambda: time.time() > start_s + 2)
    cli.destroy_all_instances()
    wait_until(lambda: not helper.get_instances(), "the instance to be deleted")

    spent = cli.get_json_output("nodemgr-status")["spent"]
    for group_by, name in {"size": "L", "user": "=ann", "account": "lab", "job": "7"}.items():
        report = cli.get_json_output(f"nodemgr-status --cost --by {group_by} --since 2020-01-01")
        assert report["total"] == pytest.approx(spent, abs=1e-5) and spent > 0
        assert [c["jobs"] > 0 for c in report["charges"] if c["name"] == name] == [True]
        output = cli.get_stdout(f"nodemgr-status --cost --csv --by {group_by}")
        rows = list(csv.DictReader(output.split()))
        parts = [float(row[part]) for row in rows
                 for part in ("jobs", "unused", "idle", "boot", "stopped")]
        assert list(rows[0])[1:6] == ["jobs", "idle", "boot", "stopped", "total"]
        assert sum(parts) == pytest.approx(report["total"], abs=1e-9)
        assert name.replace("=", "'=") in [row[group_by] for row in rows]
    assert "(all)" in cli.get_stdout("nodemgr-status --cost")
    assert cli.get_json_output("nodemgr-status --cost --until 1d")["total"] == 0


def test_overview_shows_cloud_error_with_retry(cli):
    cli.helper.run_pass()
    cli.site.write_file("cloud", "#!/bin/sh\necho 'region unavailable' >&2; exit 1\n").chmod(0o755)
    cli.helper.run_pass(launches=[{"offer": "S"}])
    wait_until(lambda: "region unavailable"
               in cli.get_stdout("nodemgr-status").partition("AGO  RETRY")[2])


def test_check_fails_on_invalid_config_or_stopped_helper(cli):
    cli.helper.run_pass()
    assert cli.get_stdout("nodemgr-status --check") == "OK\n"
    cli.site.write_file("sizes.yaml", "- {name: S, cpu: 1}")
    wait_until(lambda: cli.run_command("nodemgr-status --check").returncode == 1)
    assert "sizes.yaml:1: unknown key 'cpu'" in cli.run_command("nodemgr-status --check").stdout
    assert "UNHEALTHY" in cli.get_stdout("nodemgr-status")
    cli.helper.stop()
    result = cli.run_command("nodemgr-status --check")
    assert result.returncode == 1 and "does not answer" in result.stderr


def test_commands_omit_empty_fleet_report_when_helper_is_passive(cli):
    assert "passive" in cli.get_stdout("nodemgr-status")
    assert "No nodes" not in cli.get_stdout("nodemgr-status")
    assert not cli.get_json_output("nodemgr-status --check")["active"]
    lines = [f"nodemgr-status {view}" for view in ("--json", "--csv", "-N", "--job 1")]
    with ThreadPoolExecutor(6) as pool:
        for result in pool.map(cli.run_command, [*lines, "nodemgr hold", "nodemgr plan"]):
            assert (result.returncode, result.stdout) == (1, "") and "passive" in result.stderr


@pytest.mark.parametrize("ledger_is_lost", [False, True])
def test_status_json_waits_for_restarted_helper(cli, ledger_is_lost):
    cli.helper.launch_instances(2)
    cli.helper.stop()
    if ledger_is_lost:
        shutil.rmtree(cli.site.directory / "state")
    helper = cli.site.start_helper()
    with ThreadPoolExecutor() as pool:
        status = pool.submit(cli.get_json_output, "nodemgr-status")
        assert_stays_true(lambda: not status.done(), 0.5, "the command to wait")
        helper.send_request("sync")
        assert len(status.result()["nodes"]) == 2


def test_status_watch_continues_after_helper_restart_and_exits_on_closed_pipe(cli):
    cli.helper.run_pass()
    with subprocess.Popen(cli.build_argv("nodemgr-status --json --interval 100ms"), text=True,
                          env=cli.helper.env, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT) as watch:
        assert json.loads(watch.stdout.readline())["cluster"] == "test"
        cli.helper.stop()
        assert any("does not answer" in line for line in watch.stdout)
        cli.site.start_helper().run_pass()
        assert any(line.startswith("{") for line in watch.stdout)
        watch.stdout.close()
        watch.wait(30)


@pytest.mark.parametrize("options, expected_error", [
    ("--nodes --events", "give --nodes or --events, not both"),
    ("--json --csv", "give only one of"),
    ("--nodes --since 1h", "--since does not apply to --nodes"),
    ("--state idel", "did you mean 'idle'?"),
    ("--cost --by users", "did you mean 'user'?"),
    ("--cost --user root", "--user needs --by user or job"),
    ("--cost --since 7", "has no unit"),
    ("--cost --since 01/02/2027", "is not a date such as"),
    ("--cost --since 1h --until 2h", "--since '1h' is after --until '2h'"),
    ("--job x", "is not a job id such as"),
    ("--user no-such-user", "there is no user"),
])
def test_status_rejects_invalid_options(shared_cli, options, expected_error):
    result = shared_cli.run_command(f"nodemgr-status {options}")
    assert result.returncode == 2 and expected_error in result.stderr


def test_hold_command_creates_lists_and_releases_capacity_holds(cli):
    cli.helper.run_pass()
    cli.get_stdout(
        "nodemgr hold class --cpus 4 --memory 1.0001GB --count 3 --with a,b --without spot "
        "--bundle gpus=t4:1,gres=nic --strategy strict-spread --partition cloud "
        "--until 2099-01-01T00:00Z --until-job 7")
    hold, = cli.get_json_output("nodemgr hold")["holds"]
    assert hold | {"met": None, "message": None} == {
        "name": "class", "partition": "cloud", "with": ["a", "b"], "without": ["spot"],
        "bundles": [{"count": 3, "cpus": 4, "memory_mib": 1025, "gres": ""},
                    {"count": 1, "cpus": 0, "memory_mib": 0, "gres": "gpu:t4:1,nic:1"}],
        "strategy": "strict-spread", "until": 4070908800, "until_job": "7", "met": None,
        "message": None}
    cli.helper.run_pass({"holds": [{"reason": "no_size", "message": "no t4", "jobs": ["class"]}]})
    assert "3 x (4 CPUs, 1025MB)" in cli.get_stdout("nodemgr hold --list")
    assert cli.get_stdout("nodemgr hold").endswith("no t4\n")
    assert "0 met, 1 not" in cli.get_stdout("nodemgr-status")
    cli.get_stdout("nodemgr hold --release class")
    assert cli.run_command("nodemgr hold --release class").returncode == 1
    cli.get_stdout("nodemgr hold brief --cpus 1 --for 2s")
    wait_until(lambda: cli.get_stdout("nodemgr hold") == "There are no holds.\n")


def test_status_reports_pause_state_after_pause_and_resume_commands(cli):
    cli.helper.run_pass()
    cli.get_stdout("nodemgr pause new image")
    assert cli.get_json_output("nodemgr-status")["paused"].endswith(": new image")
    assert cli.get_stdout("nodemgr-status --check") == "OK: paused\n"
    cli.get_stdout("nodemgr resume")
    assert cli.get_json_output("nodemgr-status")["paused"] is None


def test_keep_and_retire_commands_continue_after_unknown_node(cli):
    first, second = (node["name"] for node in cli.helper.launch_instances(2))
    cli.get_stdout("nodemgr keep", first, second)
    cli.get_stdout("nodemgr keep --undo", second)
    nodes = cli.get_json_output("nodemgr-status")["nodes"]
    assert [node["kept"] for node in nodes] == [True, False]
    result = cli.run_command("nodemgr retire nm-none", second)
    assert result.returncode == 1 and "no node named nm-none" in result.stderr
    assert [bool(node.get("dismissed")) for node in cli.helper.get_instances()] == [False, True]


def test_wind_down_waits_until_no_instance_remains(cli):
    cli.helper.launch_instances(2)
    result = cli.run_command("nodemgr wind-down --timeout 100ms")
    assert result.returncode == 1 and "2 nodes left" in result.stderr
    cli.destroy_all_instances()
    assert "No instance is left" in cli.get_stdout("nodemgr wind-down")
    assert cli.site.list_machines() == []
