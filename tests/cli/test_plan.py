"""Tests `nodemgr plan` on queue files, and the argument parsing of `nodemgr`."""

import pytest
from harness import SIZES

HEADER = "id,priority,cpus,memory_mib,disk_mib,gpus,nodes\n"
FILE_OPTIONS = ("--sizes", "sizes.yaml", "--queue", "queue.csv")


@pytest.fixture
def run_plan(workspace):
    def run_plan_command(queue_csv, *settings, sizes=SIZES):
        workspace.write_file("sizes.yaml", sizes)
        workspace.write_file("queue.csv", queue_csv)
        overrides = [f"--set={setting}" for setting in settings]
        return workspace.get_json_output("plan", *FILE_OPTIONS, *overrides)

    return run_plan_command


def get_launches(plan):
    return [(node["size"], node["jobs"]) for node in plan["launch"]]


def get_pending_reasons(plan):
    return {job["id"]: job["reason"] for job in plan["waiting"]}


def test_plan_packs_jobs_on_one_node_when_cheaper(run_plan):
    queue_csv = HEADER + "".join(f"{job_id},0,1,1024,0,0,1\n" for job_id in range(1, 9))
    plan = run_plan(queue_csv)
    assert get_launches(plan) == [("M", list("12345678"))]
    assert (plan["price_per_hour"], plan["waiting"]) == (0.36, [])
    assert 0 < plan["plan_seconds"] < 60
    assert run_plan(queue_csv, "packing=false")["price_per_hour"] == 0.8


@pytest.mark.parametrize("row, expected_sizes", [
    ("1,0,1,7782,0,0,1", ["S"]),
    ("1,0,1,7782.5,0,0,1", ["M"]),
    ("1,,1,0,,,", ["S"]),
    ("1,0,1,100,0,1,1", ["G"]),
    ("1,0,6,100,0,0,3", ["M", "M", "M"]),
])
def test_plan_treats_queue_resources_as_per_node_values(run_plan, row, expected_sizes):
    assert get_launches(run_plan(f"{HEADER}{row}\n")) == [(size, ["1"]) for size in expected_sizes]


def test_plan_under_node_limit_orders_by_priority_then_row(run_plan):
    plan = run_plan(HEADER + "5,1,32,1,0,0,1\n9,2,32,1,0,0,1\n3,1,32,1,0,0,1\n4,9,99,1,0,0,1\n",
                    "limits.max_nodes=2")
    assert get_launches(plan) == [("L", ["9"]), ("L", ["5"])]
    assert get_pending_reasons(plan) == {"3": "node_cap", "4": "no_size"}


def test_plan_preserves_non_numeric_job_ids(run_plan):
    plan = run_plan('Job ID,cpus,memory_mib\n007,1,1\n1-3,1,1\n"a ""b""",99,1\n')
    assert get_launches(plan) == [("S", ["007", "1-3"])]
    assert get_pending_reasons(plan) == {'a "b"': "no_size"}


def test_plan_reads_constraint_and_partition_columns(run_plan):
    sizes = SIZES + "  - {name: X, cpus: 2, memory: 8GB, price: 5, partition: other}\n"
    plan = run_plan("cpus,memory_mib,constraint,partition\n2,1,S2,\n2,1,,other\n", sizes=sizes)
    assert sorted(get_launches(plan)) == [("S2", ["1"]), ("X", ["2"])]


def test_plan_launches_nothing_for_empty_queue(run_plan):
    assert get_launches(run_plan(HEADER)) == []


def test_plan_table_sanitizes_job_ids(workspace):
    workspace.write_file("queue.csv", "id,cpus,memory_mib\na\x1b[2J,1,1\nb,99,1\n")
    lines = [line.split() for line in workspace.get_stdout("plan", *FILE_OPTIONS).splitlines()]
    assert lines[1] == ["1", "S", "0.10", "a?[2J"]
    assert lines[4][:3] == ["1", "no_size", "b:"]
    assert lines[-1] == "1 new node at 0.10 USD/h; 1 job left waiting.".split()


@pytest.mark.parametrize("queue_csv, expected_error", [
    ("", ":1: found no header row with the columns cpus, memory_mib"),
    ("id,cpus,memory_gib\n", ":1: unknown column 'memory_gib'; did you mean 'memory_mib'?"),
    ("id,cpus,memory_mib,node\n", ":1: unknown column 'node'; did you mean 'nodes'?"),
    (HEADER + "1,0,0,0,0,0,1\n", ":2: cpus: '0' must be from 1 to 65535"),
    (HEADER + "1,0,,1,0,0,1\n", ":2: cpus: is blank"),
    (HEADER + "1,0,0.5,1,0,0,1\n", ":2: cpus: '0.5' is not an integer"),
    (HEADER + "1,0,1,-1,0,0,1\n", ":2: memory_mib: '-1' is negative"),
    (HEADER + "1,0,1,4GB,0,0,1\n", ":2: memory_mib: '4GB' is not a number"),
    (HEADER + "1,0,1,1,0,0,0\n", ":2: nodes: '0' must be from 1 to 65535"),
    (HEADER + "1,0,1,1,0,0,1\n1,0,1,1,0,0,1\n", ":3: id: '1' is already on line 2"),
    (HEADER + ",0,1,1,0,0,1\n", ":2: id: is blank"),
    ("cpus,memory_mib,partition\n1,1,gpu\n", ":2: partition: no size is in 'gpu'"),
], ids=lambda value: value[-20:])
def test_plan_rejects_invalid_queue(workspace, queue_csv, expected_error):
    workspace.write_file("queue.csv", queue_csv)
    assert f"queue.csv{expected_error}" in workspace.get_input_error("plan", *FILE_OPTIONS)


@pytest.mark.parametrize("command_line, expected_error", [
    ("", "Usage: nodemgr COMMAND"),
    ("plna", "did you mean 'plan'?"),
    ("plan --qeue x", "Unknown option --qeue"),
    ("plan --sizes sizes.yaml", "a dry run needs --queue FILE"),
    ("check sizes.yaml", "unexpected argument 'sizes.yaml'"),
    ("retire", "missing NODE argument"),
    ("wind-down --timeout 5", "--timeout: '5' has no unit"),
    ("hold a", "the hold requests no resources"),
    ("hold --cpus 1", "give one NAME"),
    ("hold a --cpus 0", "the bundle 'cpus=0' requests no resources"),
    ("hold a --cpus 0.5", "cpus: '0.5' is not an integer"),
    ("hold a --memory 8", "memory: '8' has no unit"),
    ("hold a --bundle cpu=1", "did you mean 'cpus'?"),
    ("hold a --gres cpus:1", "built-in resource"),
    ("hold a --cpus 1 --strategy sprad", "did you mean 'spread'?"),
    ("hold a --cpus 1 --for 1h --until 2030-01-01", "not both"),
    ("hold a --cpus 1 --until friday", "--until: 'friday' is not a date"),
    ("hold a --cpus 1 --for 5", "--for: '5' has no unit"),
    ("hold a --cpus 1 --until-job 0", "--until-job: '0'"),
])
def test_nodemgr_rejects_invalid_arguments(workspace, command_line, expected_error):
    assert expected_error in workspace.get_input_error(*command_line.split())


def test_nodemgr_prints_help_for_every_command(workspace):
    assert workspace.get_stdout("--version").startswith("nodemgr ")
    help_lines = workspace.get_stdout("--help").splitlines()
    commands = [line.split()[0] for line in help_lines if line[:2] == "  "]
    assert "plan" in commands
    for command in commands:
        assert f"nodemgr {command} " in workspace.get_stdout(command, "--help")


def test_live_plan_fails_without_helper(workspace):
    result = workspace.run_command("plan")
    assert result.returncode == 1 and "nodemgr-helper does not answer at no.sock" in result.stderr
