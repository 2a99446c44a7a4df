"""Tests the budget settings, the price check, and the slurm.conf lines for job admission."""

import pytest

PROVIDER = "providers = { local = {}; };\n"
SLURM_CONF = """\
ClusterName=c
SlurmctldHost=localhost
JobSubmitPlugins=nodemgr,lua
NodeName=login CPUs=1
NodeName=a[1-2] CPUs=4
NodeName=marked Features=nodemgr_site,ondemand
NodeName=DEFAULT Feature=ib
NodeName=b1 CPUs=8
NodeSet=fast Feature=ib
NodeSet=nodemgr_in_cloud Feature=nodemgr_in_cloud
PartitionName=own Nodes=login
PartitionName=cloud Nodes=a[2-2],marked,fast,nodemgr_in_cloud
"""


def get_budgets(workspace, limits, *overrides):
    workspace.write_file("nodemgr.conf", PROVIDER + f"limits = {{ {limits} }};")
    report = workspace.get_json_output("check", *(f"--set={override}" for override in overrides))
    return {(budget["scope"], budget["name"]): (budget["amount"], budget["period"])
            for budget in report["budgets"]}


def test_check_lists_budgets_of_every_scope(workspace):
    assert get_budgets(workspace, """budget = "9/month";
        account_budgets = { default = "1/day"; Bio-Lab = "2/month"; free = "unlimited";
                            x = { name = "3D.lab"; budget = "3/day"; }; };
        user_budgets = { Ann = "4/day"; bob = "unlimited"; };""") == {
        ("fleet", None): (9, "month"), ("account", "default"): (1, "day"),
        ("account", "bio-lab"): (2, "month"), ("account", "free"): (None, None),
        ("account", "3d.lab"): (3, "day"), ("user", "Ann"): (4, "day")}
    assert {"Default budget of each account: 1.00 USD a day.", "Budget of account free: unlimited.",
            "Budget of user Ann: 4.00 USD a day."} <= set(
        workspace.get_stdout("check").splitlines())


def test_set_option_overrides_budget_with_same_name(workspace):
    assert get_budgets(workspace, 'user_budgets = { x = { name = "j.d"; budget = "3/day"; }; };',
                       "limits.user_budgets.y={name: j.d, budget: 5/month}",
                       "limits.account_budgets.3d=1/day") == {
        ("user", "j.d"): (5, "month"), ("account", "3d"): (1, "day")}


@pytest.mark.parametrize("entries, expected_error", [
    ("lab = 5;", "lab: '5' needs a period"),
    ('lab = "-5/day";', "is negative"),
    ('lab = "1/day"; LAB = "2/day";', "account 'lab' is given twice"),
    ('x = { name = "a"; };', "exactly the keys 'name' and 'budget'"),
    ('x = { name = "a,b"; budget = "1/day"; };', "name 'a,b' must have"),
    ('lab = ["1/day"];', "must be a single value"),
])
def test_check_rejects_invalid_budget_entry(workspace, entries, expected_error):
    workspace.write_file("nodemgr.conf",
                         PROVIDER + f"limits = {{ account_budgets = {{ {entries} }}; }};")
    error = workspace.get_input_error("check")
    assert "nodemgr.conf:2: " in error and expected_error in error


@pytest.mark.parametrize("fields", ["name: nodemgr_site", "name: S, features: [nodemgr_site]"])
def test_check_rejects_site_feature_on_size(workspace, fields):
    workspace.write_file("sizes.yaml", f"- {{{fields}, cpus: 2, memory: 8GB, price: 1}}")
    assert "reserved" in workspace.get_input_error("check", "--sizes", "sizes.yaml")


@pytest.mark.parametrize("prices, expected_sizes", [
    ((0.096, 0.34, 2.016, 1.212), []),
    ((0.96, 0.34, 2.016, 1.212), ["S"]),
    ((0.096, 0.034, 2.016, 1.212), ["M"]),
    ((0.096, 0.34, 20.16, 1.212), ["L"]),
    ((0.096, 0.34, 2.016, 12.12), ["G"]),
    ((0.096, 0.34, 2.016, 0.1212), ["G"]),
    ((0, 0.34, 2.016, 1.212), []),
])
def test_check_reports_only_outlier_prices(workspace, prices, expected_sizes):
    sizes = ["S, cpus: 2, memory: 8GB", "M, cpus: 8, memory: 16GB", "L, cpus: 32, memory: 256GB",
             "G, cpus: 8, memory: 32GB, gpus: 'a10g:1'"]
    workspace.write_file("sizes.yaml", "".join(
        f"- {{name: {size}, price: {price}}}\n" for size, price in zip(sizes, prices))
        + "- {name: cheap, cpus: 8, memory: 32GB, spot: true, price: 0.03}\n"
        + "- {name: nano, cpus: 2, memory: 512MB, price: 0.0052}\n")
    notes = workspace.get_json_output("check", "--sizes", "sizes.yaml")["notes"]
    assert [note.split()[4].rstrip(",") for note in notes] == expected_sizes, notes


@pytest.mark.parametrize("settings, spot_values, expected_names, expected_order_line", [
    ("", ["false"], [], False),
    ('limits = { user_budgets = { default = "1/day"; }; };', ["false"],
     ["login", "a", "b"], True),
    ('partitions = { cloud = { burst_accounts = ["x"]; }; };', ["false"],
     ["login", "a", "b"], True),
    ("", ["false", "true"], ["login", "a", "b"], True),
    ("", ["true"], ["a", "b"], False),
])
def test_setup_suggests_site_features_only_for_nodes_under_policy(
        workspace, monkeypatch, settings, spot_values, expected_names, expected_order_line):
    monkeypatch.setenv("SLURM_CONF", str(workspace.write_file("slurm.conf", SLURM_CONF)))
    workspace.write_file("nodemgr.conf", PROVIDER + settings)
    workspace.write_file("sizes.yaml", "".join(
        f"- {{name: s{spot}, cpus: 2, memory: 8GB, price: 1, spot: {spot}}}\n"
        for spot in spot_values))
    lines = workspace.get_stdout("setup").splitlines()
    node_lines = {"login": "NodeName=login CPUs=1 Features=nodemgr_site,ondemand",
                  "a": "NodeName=a[1-2] CPUs=4 Features=nodemgr_site,ondemand",
                  "b": "NodeName=b1 CPUs=8 Feature=ib,nodemgr_site,ondemand"}
    assert [line for line in lines if line.startswith("NodeName")] == [
        node_lines[name] for name in expected_names]
    assert ("JobSubmitPlugins=lua,nodemgr" in lines) == expected_order_line
    assert ("SchedulerParameters=bf_interval=5,bf_max_job_user=50" in lines) == bool(settings)
