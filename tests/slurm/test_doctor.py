"""Tests `nodemgr doctor` and `nodemgr setup` on real Slurm. No test contacts a real cloud."""

import json
import re

import pytest
from harness import assert_stays_true, wait_until

POWER_SAVING = ["SuspendTime=1", "SuspendProgram=/bin/true", "ResumeProgram=/bin/true",
                "SlurmctldParameters=power_save_interval=1"]
CLOUD = "PartitionName=cloud Nodes=nodemgr_in_cloud Default=YES"
CLOUD_WITH_MAX_TIME = CLOUD + " MaxTime=60"


@pytest.fixture(scope="module")
def sandbox(start_module_sandbox):
    return start_module_sandbox(slurm=[CLOUD_WITH_MAX_TIME], settings={"backoff.capacity": "1h"})


def get_slurm_conf_path(sandbox):
    return sandbox.get_host_path(sandbox.env["SLURM_CONF"])


def get_line_key(line):
    return re.match(r"(?i)(?:PartitionName|NodeSet|NodeName)=\S+|[^=]*", line)[0].lower()


def edit_slurm_conf(text, lines):
    """Returns `text` with each of `lines` replacing the line that has the same key. A line of the
    form KEY= only removes the existing line."""
    keys = {get_line_key(line) for line in lines}
    kept = [line for line in text.splitlines() if get_line_key(line) not in keys]
    return "\n".join(kept + [line for line in lines if not line.endswith("=")]) + "\n"


def get_findings(sandbox, conf=None, options=""):
    """Runs `nodemgr doctor` and returns the findings whose level is not "ok". `conf` is the text of
    a slurm.conf that the controller has not loaded."""
    environment = f"SLURM_CONF={sandbox.write_file('other.conf', conf)}" if conf else ""
    process = sandbox.try_command(f"{environment} nodemgr doctor --json {options}")
    findings = [finding for finding in json.loads(process.stdout)["findings"]
                if finding["level"] != "ok"]
    assert all(finding["cure"] for finding in findings)
    assert process.returncode == any(finding["level"] == "failed" for finding in findings)
    return [finding for finding in findings if not conf or finding["subject"] != "slurmctld"]


def test_doctor_reports_no_findings_on_valid_cluster(sandbox):
    output = sandbox.run_command("nodemgr doctor")
    assert output.endswith("0 failures, 0 warnings.") and "the helper's credentials" in output
    assert max(map(len, output.splitlines())) <= 80
    assert sandbox.run_command("nodemgr doctor", user="nobody") == output


@pytest.mark.parametrize("invalid_lines, level, remediation", [
    (["JobSubmitPlugins=lua"], "failed", "JobSubmitPlugins=lua,nodemgr"),
    (["SelectType=select/linear", "MaxNodeCount="], "failed", "SelectType=select/cons_tres"),
    (["MaxNodeCount="], "failed", "MaxNodeCount=2000"),
    (["NodeName=own[1-1500] CPUs=1"], "warning", "MaxNodeCount=3500"),
    (["MaxJobCount="], "warning", "MaxJobCount=16000"),
    (["TreeWidth="], "warning", "TreeWidth=65533"),
    (["SchedulerParameters=defer,bf_interval=60"], "warning",
     "SchedulerParameters=defer,bf_interval=5"),
    (["SchedulerParameters="], "warning", "SchedulerParameters=bf_interval=5"),
    (["SchedulerType=sched/builtin"], "warning", "SchedulerType=sched/backfill"),
    (["GresTypes=fpga"], "failed", "GresTypes=fpga,gpu"),
    (["DefMemPerCPU="], "warning", CLOUD_WITH_MAX_TIME + " DefMemPerCPU=3800"),
    ([CLOUD], "warning", CLOUD + " DefaultTime=1:00:00"),
    (["NodeName=a1", "PartitionName=cloud Nodes=a1 MaxTime=9"], "failed",
     "PartitionName=cloud Nodes=a1,nodemgr_in_cloud MaxTime=9"),
    (["NodeName=a[1-2]", "PartitionName=own Nodes=ALL"], "warning",
     "PartitionName=own Nodes=a[1-2]"),
    (POWER_SAVING + ["SuspendExcParts=cloud"], "failed", "PartitionName=nodemgr_awake"
     " Nodes=nodemgr Hidden=YES State=INACTIVE SuspendTime=INFINITE"),
])
def test_doctor_suggests_valid_fix_for_slurm_conf_error(sandbox, invalid_lines, level, remediation):
    invalid_conf = edit_slurm_conf(get_slurm_conf_path(sandbox).read_text(), invalid_lines)
    findings = get_findings(sandbox, invalid_conf)
    assert [finding["level"] for finding in findings
            if remediation in finding["lines"]] == [level], findings
    assert not get_findings(sandbox, edit_slurm_conf(invalid_conf, [line for finding in findings
                                                                    for line in finding["lines"]]))


@pytest.mark.parametrize("invalid_lines, options, text, remediation", [
    ([CLOUD_WITH_MAX_TIME + " AllowAccounts=physics"], "", "AllowAccounts is not enforced",
     "AllowGroups"),
    ([], "--set partitions.cloud.burst_accounts=a", "burst_accounts is not enforced", "slurmdbd"),
    (["SlurmUser=daemon"], "", "SlurmUser is daemon", 'slurm_user = "daemon"'),
    ([], "--set conf_server=controller", "lacks enable_configless", "add to slurm.conf"),
    ([], "--set limits.max_price_per_hour=1.2", "1 offer, such as L", "raise the limit"),
    ([], "--set defaults.min=60", "min values", "lower a min"),
    ([], "--set limits.max_nodez=1", "max_nodez", "correct that line"),
    (["NoSuchKey=1"], "", "NoSuchKey", "on the controller"),
    (["Include other.conf"], "", "include itself", "on the controller"),
])
def test_doctor_suggests_remediation_for_each_misconfiguration(
        sandbox, invalid_lines, options, text, remediation):
    findings = get_findings(sandbox, edit_slurm_conf(get_slurm_conf_path(sandbox).read_text(),
                                                     invalid_lines), options)
    assert any(text in finding["text"] and remediation in finding["cure"]
               for finding in findings), findings


def test_doctor_parses_slurm_conf_syntax_variants(sandbox):
    sandbox.write_file("more.conf", "partitionname=DEFAULT maxtime=60\n"
                       "treewidth = 65533\r\njobsubmitplugins=\"lua,nodemgr\" # MaxNodeCount=1")
    conf = edit_slurm_conf(get_slurm_conf_path(sandbox).read_text(),
                           ["TreeWidth=", "JobSubmitPlugins=", CLOUD_WITH_MAX_TIME])
    conf = conf.replace(CLOUD_WITH_MAX_TIME,
                        "include more.conf\nPartitionName=cloud \\\n  Nodes=cloud")
    assert not get_findings(sandbox, conf)


def test_doctor_detects_missing_stale_or_copied_plugin(sandbox):
    conf = get_slurm_conf_path(sandbox).read_text()
    slurm_plugin_dir = re.search("PluginDir=([^:]+)", conf)[1]
    [missing] = get_findings(sandbox, edit_slurm_conf(conf, [f"PluginDir={slurm_plugin_dir}"]))
    link_command, plugin_dir_command = missing["commands"]
    assert link_command.endswith(f".so {slurm_plugin_dir}/")
    assert f"PluginDir={slurm_plugin_dir}:/" in plugin_dir_command
    assert get_findings(sandbox, edit_slurm_conf(conf, ["PluginDir="])) == [missing]

    plugin = (sandbox.directory / "plugins/job_submit_nodemgr.so").read_bytes()
    (sandbox.work_directory / "job_submit_nodemgr.so").write_bytes(
        re.sub(rb"(for Slurm 0x)\w{6}", rb"\g<1>160501", plugin))
    [stale] = get_findings(
        sandbox, edit_slurm_conf(conf, [f"PluginDir={slurm_plugin_dir}:{sandbox.work_directory}"]))
    assert stale["level"] == "failed" and "built for Slurm 22.05.1," in stale["text"]

    (sandbox.work_directory / "job_submit_nodemgr.so").write_bytes(plugin)
    [copied] = get_findings(
        sandbox, edit_slurm_conf(conf, [f"PluginDir={slurm_plugin_dir}:{sandbox.work_directory}"]))
    assert copied["level"] == "failed"
    assert f"cannot run {sandbox.work_directory}/nodemgr-worker" in copied["text"]


def test_status_and_doctor_report_quota_and_provider_errors(sandbox):
    sandbox.set_fault("quota_cpus", 4)
    job = sandbox.submit_job("-c32", user="nobody")
    sandbox.wait_for_reason(job, "quota")
    assert "quota of 4 vCPUs" in sandbox.run_command(f"nodemgr-status --job {job} | xargs",
                                                     user="nobody")
    assert re.search(r"in \w+ +L: the quota of 4",
                     sandbox.run_command("nodemgr-status", user="nobody"))
    assert "higher quota" in get_findings(sandbox)[0]["cure"]

    sandbox.set_fault("failed_lists", 1000)
    wait_until(lambda: any(finding["subject"] == "provider" for finding in get_findings(sandbox)))
    assert re.search(r"\d+s +(in \d+s|now) +local: ",
                     sandbox.run_command("nodemgr-status", user="nobody"))
    sandbox.set_fault("failed_lists", "off")
    sandbox.run_command(f"scancel {job}; nodemgr resume")
    wait_until(lambda: not get_findings(sandbox), "the findings to clear")


def test_doctor_reports_stopped_daemons_and_stale_config(sandbox):
    conf = get_slurm_conf_path(sandbox)
    conf.write_text(edit_slurm_conf(conf.read_text(), ["MaxNodeCount=3000", "MessageTimeout=2"]))
    assert "old MaxNodeCount" in get_findings(sandbox)[0]["text"]
    sandbox.run_sandboxctl("stop", "slurmctld", "helper")
    assert [finding["subject"] for finding in get_findings(sandbox)] == ["slurmctld", "helper"]
    sandbox.run_sandboxctl("start", "helper")
    assert "passive" in get_findings(sandbox)[1]["text"]
    sandbox.run_sandboxctl("start", "slurmctld")
    wait_until(lambda: not get_findings(sandbox), "the findings to clear")


@pytest.mark.parametrize("provider", ["ec2", "gce", "azure", "openstack", "exec"])
def test_check_rejects_setup_template_until_completed(sandbox, provider):
    config = f"--config {provider}/nodemgr.conf"
    assert "Fill in the provider's" in sandbox.run_command(
        f"umask 077; nodemgr setup {provider} {config}")
    assert "needs '" in sandbox.try_command(f"nodemgr check {config}", user="nobody").stderr

    file = sandbox.work_directory / provider / "nodemgr.conf"
    filled = re.sub(r"(?m)^ +# ", "", file.read_text())
    filled = filled.replace("/usr/local/bin/my-cloud", "/bin/true")
    file.write_text(filled)
    assert "Limits: 10 nodes, 5.00 USD/h, 500.00 USD a month" in sandbox.run_command(
        f"nodemgr check {config}")
    second_run = sandbox.try_command(f"nodemgr setup {provider} {config}")
    assert second_run.returncode == 2 and file.read_text() == filled


@pytest.mark.parametrize("arguments, expected_error", [
    ("ec3", "did you mean 'ec2'"),
    ("ec2 regoin=x", "did you mean 'region'"),
    ("ec2 region", "KEY=VALUE"),
    ("ec2 region=mars credentials=role image=a subnets=b,c", "region must be"),
    ("ec2 --partition 'a b'", "--partition takes"),
    ("", "name a provider"),
])
def test_setup_writes_nothing_on_invalid_arguments(sandbox, arguments, expected_error):
    process = sandbox.try_command(f"nodemgr setup {arguments} --config bad/nodemgr.conf")
    assert process.returncode == 2
    assert expected_error in process.stderr
    assert not (sandbox.work_directory / "bad").exists()


@pytest.mark.parametrize("partition", [[], ["PartitionName=cloud Nodes=own1"]],
                         ids=["new", "shared"])
def test_setup_generates_slurm_conf_lines_compatible_with_power_saving(start_sandbox, partition):
    sandbox = start_sandbox(settings={"defaults.idle": "5min"})
    sandbox.run_sandboxctl("stop", "slurmctld")
    conf = get_slurm_conf_path(sandbox)
    site = re.sub(r"(?m)^(NodeSet|PartitionName)=.*\n", "", conf.read_text())
    site = edit_slurm_conf(site, POWER_SAVING + partition + [
        "JobSubmitPlugins=require_timelimit", "MaxNodeCount=", "TreeWidth=", "GresTypes=",
        "DefMemPerCPU=", "NodeName=own1 NodeAddr=10.200.9.9 CPUs=1 State=CLOUD",
        "PartitionName=own Nodes=ALL"])
    conf.write_text(site)
    sandbox.run_command("rm -r $NODEMGR_SANDBOX/state/*")
    lines = [line for line in sandbox.run_command("nodemgr setup").splitlines()
             if line[:1] not in "#"]
    assert "JobSubmitPlugins=require_timelimit,nodemgr" in lines
    conf.write_text(edit_slurm_conf(site, lines))
    sandbox.run_sandboxctl("start", "slurmctld")
    sandbox.run_sandboxctl("await", "placeholders")
    assert not get_findings(sandbox)

    sandbox.wait_for_jobs(sandbox.submit_job("-p cloud -c2 -t1"))
    assert_stays_true(lambda: "POWER" not in sandbox.get_nodes()["nm-i1"]["State"], 4,
                      "the idle node stays up")
