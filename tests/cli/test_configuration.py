"""Tests of nodemgr.conf, --set, file permissions, and the examples in conf/ and docs/."""

import json
import re

import pytest
from harness import SOURCE

LOCAL_PROVIDER = "providers = { local = {}; };\n"
BILLED_PROVIDER = ('providers = { exec = { create = "cloud"; list = "cloud"; destroy = "cloud"; '
                   'instance_id = "true"; }; };\n')
NODE_LIMIT = 'cluster = "c"; limits = { max_nodes = 1; };\n'


def test_check_prints_active_limits_for_valid_config(workspace):
    workspace.write_file("nodemgr.conf", LOCAL_PROVIDER + """\
currency = "EUR";
limits = { max_nodes = 5; max_price_per_hour = 0.05; budget = "100/day"; }  # no last newline""")
    assert workspace.get_stdout("check", "--set", "limits.max_nodes=1",
                                "--set", "defaults.min=2").splitlines() == [
        "The configuration is valid: 1 size in 1 offer, 1 partition, 1 provider.",
        "Limits: 1 node, 0.05 EUR/h, 100.00 EUR a day.",
        "Note: the sizes' min values sum to 2, which exceeds limits.max_nodes=1",
        "Note: limits.max_price_per_hour excludes 1 of the 1 offers"]


@pytest.mark.parametrize("line_ending", ["\r\n", "\r"])
def test_conf_parser_ends_comment_at_carriage_return(workspace, line_ending):
    conf = f"\ufeff{LOCAL_PROVIDER}# a comment\n{NODE_LIMIT}"
    workspace.write_file("nodemgr.conf", conf.replace("\n", line_ending))
    assert "Limits: 1 node." in workspace.get_stdout("check")


def test_config_loader_ignores_conf_limits_with_sizes_option(workspace):
    workspace.write_file("nodemgr.conf", LOCAL_PROVIDER + NODE_LIMIT)
    assert "Limits: none." in workspace.get_stdout("check", "--sizes", "sizes.yaml")


def test_sizes_loader_defaults_to_first_provider_and_partition(workspace):
    workspace.write_file("nodemgr.conf", """\
providers = { one = { driver = "local"; zones = ["a"]; disk = "20GB"; }; local = {}; };
partitions = { first = { name = "1st.q"; }; second = {}; };
""")
    offers = workspace.load_offers("""
defaults: {cpus: 2, memory: 8GB, price: 1}
sizes: [{name: A}, {name: B, zones: [b], disk: 1GB}, {name: C, provider: local, partition: third}]
""", "--config", "nodemgr.conf")
    assert [(offer["provider"], offer["zones"], offer["disk_mib"], offer["partitions"])
            for offer in offers.values()] == [("one", ["a"], 20480, ["1st.q"]),
                                              ("one", ["b"], 1024, ["1st.q"]),
                                              ("local", [], 0, ["third"])]
    assert "partition 'third' is not in nodemgr.conf" in workspace.get_stdout("check")


def test_config_loader_resolves_relative_path_against_source_file(workspace):
    (workspace.path / "etc/more").mkdir(parents=True)
    workspace.write_file("etc/nodemgr.conf", LOCAL_PROVIDER + 'sizes = "more/sizes.yaml";')
    workspace.write_file("etc/more/sizes.yaml", "- catalog: ../../catalog.csv")
    assert workspace.get_json_output("check", "--config", "etc/nodemgr.conf")["sizes"] == 6


@pytest.mark.parametrize("line, expected_error", [
    ("limits = { max_node = 1; };", "'limits.max_node'; did you mean 'limits.max_nodes'?"),
    ("limts = { max_nodes = 1; };", "did you mean 'limits.max_nodes'?"),
    ("max_nodes = 1;", "did you mean 'limits.max_nodes'?"),
    ("limits = { max_price = 1; };", "did you mean 'limits.max_price_per_hour'?"),
    ("limits = 5;", "limits: must be a group of keys, not a single value"),
    ("limits = { max_nodes = -1; };", "max_nodes: '-1' is negative"),
    ("limits = { max_nodes = 2.5; };", "is not an integer"),
    ("limits = { max_nodes = 4294967297; };", "ten digits or more needs double quotes"),
    ('limits = { max_price_per_hour = "lots"; };', "'lots' is not a number"),
    ("limits = { max_price_per_hour = 1,5; };", "syntax error"),
    ("limits = { budget = 100; };", 'needs a period: write "100/day"'),
    ('limits = { budget = "100/week"; };', "needs a period"),
    ('limits = { budget = "-1/day"; };', "is negative"),
    ("timeouts = { boot = 600; };", "boot: '600' has no unit; write 600s or 600min"),
    ("timeouts = { boot = 10min; };", "numbers with a unit, need double quotes"),
    ('timeouts = { boot = "0s"; };', "boot: '0s' must be at least 1s"),
    ("max_price_factor = 0.5;", "must be from 1 to 1000"),
    ('packing = "often";', "neither true nor false"),
    ("cluster = research;", "need double quotes"),
    ("cluster = “research”;", "plain double quotes"),
    ('cluster = "My Cluster";', "is not up to 40 lower-case letters"),
    ('prefix = "nm_";', "is not a lower-case letter"),
    ('conf_server = "a;reboot";', "is not HOST[:PORT]"),
    ('dns_hook = "gone";', "dns_hook: gone: No such file"),
    ("packing = true; packing = false;", "duplicate setting name"),
    ('partitions = { a = { burst_accounts = (["x"]); }; };',
     "burst_accounts: must be a single value, not a list"),
    ('partitions = ["cloud"];', "must be a group of keys, not a list"),
    ("partitions = { a = { burst_after = 5; }; };", "burst_after: '5' has no unit"),
    ('partitions = { a = { burst_acounts = ["x"]; }; };', "did you mean 'burst_accounts'?"),
    ('partitions = { a = {}; b = { name = "a"; }; };', "partition 'a' is given twice"),
    ("defaults = { idle = 5; };", "idle: '5' has no unit"),
    ('@include "other.conf"', "@include is not supported"),
    ("limits = { max_nodes = 1;", "the file ends inside"),
    ("/* limits = { max_nodes = 1; };", "the file ends inside"),
    ('cluster = "a', "the file ends inside"),
    ("a = " + "(" * 30 + ")" * 30, "nested more than 16 deep"),
])
def test_check_rejects_invalid_setting_with_line_number(workspace, line, expected_error):
    workspace.write_file("nodemgr.conf", LOCAL_PROVIDER + line + "\n")
    message = workspace.get_input_error("check")
    assert message.startswith("nodemgr check: nodemgr.conf:2: ") and expected_error in message


@pytest.mark.parametrize("text, expected_error", [
    ("", "there is no provider"),
    ("providers = { aws = {}; };", "aws: needs a 'driver' key"),
    ('providers = { a = { driver = "ec3"; }; };', "unknown driver 'ec3'; did you mean 'ec2'?"),
    ("providers = { exec = {}; };", "exec: needs 'create'"),
    ('providers = { local = { boot_dely = "1s"; }; };', "did you mean 'boot_delay'?"),
    ("providers = { local = { boot_delay = 1; }; };", "boot_delay: '1' has no unit"),
    (BILLED_PROVIDER, "costs money, so set limits.max_nodes or limits.max_price_per_hour"),
    (BILLED_PROVIDER + 'limits = { max_nodes = "unlimited"; budget = "1/day"; };', "costs money"),
    (BILLED_PROVIDER + "limits = { max_nodes = 1; };", "set 'cluster'"),
])
def test_check_rejects_invalid_provider(workspace, text, expected_error):
    workspace.write_file("cloud", "")
    workspace.write_file("nodemgr.conf", text)
    message = workspace.get_input_error("check")
    assert "nodemgr.conf:1: " in message and expected_error in message


def test_check_rejects_idle_stop_without_driver_support(workspace):
    workspace.write_file("cloud", "")
    workspace.write_file("nodemgr.conf", BILLED_PROVIDER + NODE_LIMIT)
    override = "defaults.idle={after: 1m, down: false}"
    assert "stop" in workspace.get_input_error("check", "--set", override)


@pytest.mark.parametrize("setting, expected_error", [
    ("limits.max_nodes", "write KEY=VALUE"),
    (" =1", "write KEY=VALUE"),
    ("limits..max_nodes=1", "write KEY=VALUE"),
    ("limits.max_nodes=", "has no value"),
    ("limits.max_nods=1", "did you mean 'limits.max_nodes'?"),
    ("defaults.idel=1s", "did you mean 'idle'?"),
    ("defaults.idle.after=5", "has no unit"),
    ("defaults.features=[a", "not valid YAML"),
])
def test_check_quotes_invalid_override(workspace, setting, expected_error):
    message = workspace.get_input_error("check", "--sizes", "sizes.yaml", "--set", setting)
    assert f"--set {setting}:" in message and expected_error in message


@pytest.mark.parametrize("name", ["nodemgr.conf", "sizes.yaml", "catalog.csv", "cloud", "hook"])
def test_check_rejects_world_writable_file(workspace, name):
    workspace.write_file("cloud", "")
    workspace.write_file("hook", "")
    workspace.write_file("nodemgr.conf", BILLED_PROVIDER + NODE_LIMIT + 'dns_hook = "hook";')
    workspace.write_file("sizes.yaml", "- catalog: catalog.csv")
    workspace.get_stdout("check")
    (workspace.path / name).chmod(0o666)
    assert f"{name}: is world-writable; run chmod o-w" in workspace.get_input_error("check")


def test_check_json_reports_missing_file(workspace):
    result = workspace.run_command("check", "--json")
    assert result.returncode == 2
    assert json.loads(result.stdout) == {
        "ok": False, "error": "nodemgr.conf: cannot be read: No such file or directory"}


def test_plan_accepts_example_queue_with_example_config(workspace):
    for name in ("nodemgr.conf", "sizes.yaml", "catalog.csv", "queue.csv"):
        workspace.write_file(name, (SOURCE / "conf" / name).read_text())
    plan = workspace.get_json_output("plan", "--queue", "queue.csv")
    assert plan["launch"] and not plan["waiting"]


def parametrize_doc_examples(language):
    blocks = [block for page in ("sizes", "configuration", "commands")
              for block in re.findall(rf"^```{language}\n(.*?)^```",
                                      (SOURCE / f"docs/{page}.md").read_text(), re.M | re.S)]
    assert blocks
    return pytest.mark.parametrize("example", blocks, ids=range(len(blocks)))


@parametrize_doc_examples("yaml")
def test_check_accepts_documented_sizes(workspace, example):
    assert workspace.load_offers(example)


@parametrize_doc_examples("libconfig")
def test_check_accepts_documented_configurations(workspace, example):
    workspace.write_file("nodemgr.conf", example)
    assert workspace.get_json_output("check")["ok"]


@parametrize_doc_examples("csv")
def test_csv_reader_accepts_documented_csv_files(workspace, example):
    workspace.write_file("example.csv", example)
    if example.startswith("name,"):
        assert workspace.get_json_output("check", "--sizes", "example.csv")["ok"]
    else:
        plan = workspace.get_json_output("plan", "--sizes", "catalog.csv", "--queue", "example.csv")
        assert plan["launch"] and not plan["waiting"]


@pytest.mark.parametrize("group", ["", "partitions.a."])
def test_documentation_lists_every_config_key(workspace, group):
    override = f"{group}zzzzzzz=1"
    message = workspace.get_input_error("check", "--sizes", "sizes.yaml", "--set", override)
    keys = message.split("choose from ")[1].strip().split(", ")
    documentation = (SOURCE / "docs/configuration.md").read_text()
    assert [key for key in keys if f"`{key}`" not in documentation] == []
