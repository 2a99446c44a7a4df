"""Tests `nodemgr simulate` on small job traces whose costs can be computed directly."""

import json
import subprocess

import pytest
from harness import NODEMGR, SIZES

HEADER = "submit_s,runtime_s,limit_s,cpus,memory_mib,gpus,nodes\n"
TRACE = HEADER + "0,3600,7200,2,4096,0,1\n600,1800,,8,16384,0,2\n7200,3600,86400,4,8192,1,1\n"
SACCT = """\
JobID|Submit|Eligible|Start|Elapsed|Timelimit|NNodes|NCPUS|ReqMem|ReqTRES|JobName
7|2026-03-01T10:00:00|2026-03-01T10:00:00|2026-03-01T11:00:00|01:00:00|02:00:00|1|2|2Gc||a "b
7.batch|2026-03-01T11:00:00|2026-03-01T11:00:00|2026-03-01T11:00:00|01:00:00||1|2|||batch
9|2026-03-01T09:00:00|2026-03-01T12:00:00|2026-03-01T12:00:00|01:00:00|1-00:00:00|1|4|1Mn|\
cpu=4,gres/gpu:a100=1,gres/gpu=1,mem=8G|c
8_1|2026-03-01T10:10:00|Unknown|2026-03-01T10:10:00|30:00|UNLIMITED|2|16|16Gn||d
10|2026-03-01T10:20:00|Unknown|None|00:00:00|Partition_Limit|1|1|0?||cancelled
"""


def format_swf_job(submit_s, runtime_s, cpus, kib):
    return f"1 {submit_s} 0 {runtime_s} {cpus} -1 -1 {cpus} 7200 {kib} 1 1 1 -1 1 -1 -1 -1\n"


@pytest.fixture
def run_unchecked(tmp_path):
    def run_command(trace, *options, name="log", sizes=SIZES):
        (tmp_path / "sizes.yaml").write_text(sizes)
        (tmp_path / name).write_bytes(trace.encode())
        command = [NODEMGR, "simulate", "--sizes=sizes.yaml", "--trace", name, *options]
        return subprocess.run(command, cwd=tmp_path, text=True, capture_output=True, timeout=120)
    return run_command


@pytest.fixture
def simulate(run_unchecked):
    def get_json_output(trace, *options, **files):
        result = run_unchecked(trace, "--json", *options, **files)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)
    return get_json_output


def test_simulate_includes_boot_job_and_idle_time_in_cost(simulate):
    result = simulate(HEADER + "0,3600,,2,1024,0,1\n", "--boot=2min", "--set=defaults.idle=5min")
    assert result["jobs"] == result["launches"] == 1
    assert result["bill"] == pytest.approx(0.10 * (120 + 3600 + 300) / 3600, rel=0.002)
    assert 120 < result["mean_wait_s"] < 126
    assert result["stock_slurm"]["bill"] == pytest.approx(0.10 * (120 + 3600 + 600) / 3600)
    assert result["ideal"] == pytest.approx(1.40 * 2 / 32)


def test_simulate_bills_minimum_time_for_short_lived_node(simulate):
    result = simulate(HEADER + "0,1,,2,1024,0,1\n", "--boot=1s", "--minimum-bill=1h")
    assert result["bill"] == pytest.approx(0.10)


def test_simulate_mixes_sizes_by_resource_for_ideal_cost(simulate):
    # The first job needs a G node for 1 h, which provides 8 of the trace's 18 CPU-hours. Size L
    # provides the other 10.
    result = simulate(HEADER + "0,3600,,2,1024,1,1\n0,3600,,16,1024,0,1\n")
    assert result["ideal"] == pytest.approx(1.00 + 1.40 * 10 / 32)


@pytest.mark.parametrize("threads_per_core, cpus, expected_launches", [
    (1, 1, 1), (2, 1, 2), (2, 2, 2), (2, 3, 4), (4, 1, 4),
])
def test_simulate_allocates_complete_cores_under_both_policies(
        simulate, threads_per_core, cpus, expected_launches):
    sizes = f"- {{name: T, cpus: 4, threads_per_core: {threads_per_core}, memory: 8GB, price: 1}}"
    result = simulate(HEADER + f"0,3600,,{cpus},1024,0,1\n" * 4, sizes=sizes)
    assert result["launches"] == result["stock_slurm"]["launches"] == expected_launches


def test_simulate_returns_same_result_for_sacct_and_csv_traces(simulate):
    from_csv, from_sacct = simulate(TRACE), simulate(SACCT)
    assert from_sacct.pop("left_out") == from_csv.pop("left_out") | {"never_ran": 1}
    assert from_sacct == from_csv
    assert from_csv["jobs"] == 3


def test_simulate_uses_minimum_node_count_for_swf_jobs(simulate):
    swf = "; Computer: x\r\n" + format_swf_job(50, 3600, 64, 1024) + format_swf_job(60, -1, 1, -1)
    from_csv, from_swf = simulate(HEADER + "0,3600,7200,32,32,0,2\n"), simulate(swf)
    assert from_swf.pop("left_out") == from_csv.pop("left_out") | {"never_ran": 1}
    assert from_swf == from_csv


def test_simulate_returns_same_result_for_spreadsheet_export_and_csv(simulate):
    rows = TRACE.replace(",", ";").splitlines()
    exported = "\r\n".join(["\ufeffLast month", rows[0].upper(), ";;;;;;", *reversed(rows[1:])])
    assert simulate(exported) == simulate(TRACE)


def test_simulate_counts_infeasible_jobs_without_blocking_queue(simulate, run_unchecked):
    trace = TRACE + "5,60,,999,1024,0,1\n"
    result = simulate(trace, "--set=limits.max_nodes=1")
    assert result["jobs"] == 2
    assert result["left_out"] == {"never_ran": 0, "no_size": 1, "never_started": 1}
    assert "1 job that no size can run" in run_unchecked(trace).stdout


def test_simulate_reports_longer_wait_under_node_limit(simulate):
    trace = HEADER + "0,600,,32,1024,0,1\n" * 4
    result = simulate(trace, "--set=limits.max_nodes=1")
    assert (result["jobs"], result["launches"]) == (4, 1)
    assert result["mean_wait_s"] == pytest.approx(60 + 900, abs=10)


def test_simulate_spends_90_to_100_percent_of_budget_with_backlog(simulate):
    result = simulate(HEADER + "0,3600,3600,32,1024,0,1\n" * 30, "--set=limits.budget=20/day")
    [budget] = result["budgets"]
    assert result["jobs"] == 30 and result["longest_wait_s"] > 86400
    assert (budget["scope"], budget["amount"], budget["period"]) == ("fleet", 20, "day")
    assert budget["waiting_periods"] == 2
    assert 0.9 < budget["mean_waiting_share"] <= budget["max_share"] <= 1


def test_simulate_excludes_over_budget_jobs_from_baselines(simulate, run_unchecked):
    affordable = HEADER + "0,3600,3600,2,1024,0,1\n"
    trace = affordable + "0,604800,604800,32,1024,0,1\n" + "0,60,,2,1024,0,1\n"
    sizes = SIZES.replace("name: S,", "name: S, min: 1,")
    assert sizes != SIZES
    result, expected = (simulate(log, "--set=limits.budget=10/day", sizes=sizes)
                        for log in (trace, affordable))
    assert (result["jobs"], result["left_out"]["never_started"]) == (1, 2)
    assert (result["stock_slurm"], result["ideal"]) == (expected["stock_slurm"], expected["ideal"])
    assert result["bill"] == pytest.approx(expected["bill"], abs=0.02)
    assert "2 jobs that a budget or burst_accounts never let start" in \
        run_unchecked(trace, "--set=limits.budget=10/day").stdout


@pytest.mark.parametrize("trace", [
    "submit_s,runtime_s,limit_s,cpus,memory_mib,user,account\n0,3600,7200,2,2,7,9\n",
    "1 0 0 3600 2 -1 -1 2 7200 1024 1 7 9 -1 1 -1 -1 -1\n",
    "JobID|Submit|Elapsed|Timelimit|NNodes|NCPUS|ReqMem|User|Account\n"
    "1|2026-03-01T10:00:00|01:00:00|02:00:00|1|2|2M|7|9\n",
], ids=["csv", "swf", "sacct"])
def test_simulate_selects_budgets_by_trace_user_and_account(simulate, trace):
    result = simulate(trace, "--set=limits.user_budgets.default=1/day",
                      "--set=limits.account_budgets.default=2/month")
    assert {(budget["scope"], budget["name"]): budget["max_share"] * budget["amount"]
            for budget in result["budgets"]} == pytest.approx(
        {("account", "9"): result["bill"], ("user", "7"): result["bill"]}, abs=0.001)


def test_budget_table_escapes_user_name(run_unchecked, tmp_path):
    trace = "submit_s,runtime_s,limit_s,cpus,memory_mib,user\n0,60,60,2,2,<b>|\x1b[2J\n"
    result = run_unchecked(trace, "--set=limits.user_budgets.default=1/day", "--html=page.html")
    assert "user <b>|" in result.stdout and "\x1b" not in result.stdout
    assert "<td>user &lt;b&gt;|" in (tmp_path / "page.html").read_text()


def test_simulate_reports_zero_cost_for_empty_trace(simulate):
    assert simulate(HEADER, "--html=page.html")["bill"] == 0


@pytest.mark.parametrize("trace, options, expected_error", [
    ("hello\n", [], "log: unknown trace format; expected CSV with the columns submit_s"),
    (HEADER + "0,soon,,2,1,0,1\n", [], "log:2: "),
    (HEADER + "0,1,,0,1,0,1\n", [], "log:2: CPU count 0 is below the minimum of 1"),
    (HEADER + "0,1e12,,1,1,0,1\n", [], "log:2: run time 1000000000000 s exceeds ten years"),
    (HEADER + "0,1,,1,1,0,70000\n", [], "log:2: node count 70000 exceeds the maximum of 65533"),
    (HEADER + "0,1,,1,1,0,1\n1e12,1,,1,1,0,1\n", [], "span 1000000000000 s, more than ten years"),
    (SACCT.replace("30:00", "half"), [], "log:5: Elapsed: 'half' is not a time"),
    (SACCT.replace("mem=8G", "mem=8Q"), [], "log:4: mem: '8Q' is not an amount"),
    (SACCT.replace("16Gn", "16X"), [], "log:5: ReqMem: '16X' is not an amount of memory"),
    ("JobID|Submit|Elapsed|NNodes|NCPUS\n", [], "log:1: missing a memory column"),
    (format_swf_job(0, 1, 1, 1) + "2 5 0 x\n", [],
     "log:2: an SWF job must have 18 numbers, but field 4 is 'x'"),
    (TRACE, ["--boot=60"], "--boot: "),
    (TRACE, ["--boot=20h"], "--boot 20h is not within timeouts.boot"),
    (TRACE, ["--backfill=0"], "--backfill: '0' is not between 1s and a day"),
])
def test_simulate_rejects_invalid_input(run_unchecked, trace, options, expected_error):
    result = run_unchecked(trace, *options)
    assert (result.returncode, result.stdout) == (2, "")
    assert expected_error in result.stderr


def test_html_report_embeds_resources_and_escapes_file_name(run_unchecked, tmp_path):
    assert run_unchecked(TRACE, "--html=page.html", name="<script>.csv").returncode == 0
    page = (tmp_path / "page.html").read_text()
    assert page.count("<svg") == 3 and page.count("<polyline") == 4
    assert "&lt;script&gt;.csv" in page
    assert not any(fragment in page for fragment in ("<script", "src=", "href=", "nan"))

    result = run_unchecked(TRACE, "--html=missing/page.html")
    assert result.returncode == 1 and "missing/page.html: No such file" in result.stderr
