"""Tests the validation of provider options and of the examples in docs/. No API call is made."""

import re
import shutil

import pytest

from fake_ec2_api import FakeEc2Api
from fake_exec_api import FakeExecApi
from harness import SOURCE
from machine_booter import format_nodemgr_conf

UNUSED_URL = "http://127.0.0.1:1"
EC2 = FakeEc2Api.build_options(UNUSED_URL) | {"driver": "ec2"}
EXEC = FakeExecApi.build_options(UNUSED_URL) | {"driver": "exec"}
SIZE_TEMPLATE = "sizes:\n- {name: small, cpus: 2, memory: 8GB, price: 0.1, %s}\n"
STOP_WHEN_IDLE = "idle: {after: 5m, down: false}"


@pytest.mark.parametrize("provider, size, expected_error", [
    (EC2 | {"credentials": "magic"}, "", "credentials must be"),
    (EC2 | {"credentials": "process"}, "", "credential_process must be set together"),
    (EC2 | {"profile": "hpc"}, "", "profile needs"),
    (EC2 | {"region": "eu-west-1a"}, "", "such as us-east-1"),
    (EC2 | {"endpoint": "127.0.0.1:1"}, "", "must be a URL"),
    (EC2 | {"endpoint": "http://me:secret@127.0.0.1:1"}, "", "without a password"),
    (EC2, "efa: 33", "at most 32"),
    (EC2, "subnets: []", "subnets"),
    (EC2, "reservation: cr-1", "only the one subnet"),
    (EC2, "reservation: cr-1, subnets: [a], spot: true", "cannot use a reservation"),
    (EC2, "capacity_block: true", "needs a reservation"),
    (EC2, f"spot: true, {STOP_WHEN_IDLE}", "cannot stop"),
    ({key: EXEC[key] for key in EXEC if key != "stop"}, "", "stop and start must be set together"),
    ({key: EXEC[key] for key in EXEC if key not in ("stop", "start")}, STOP_WHEN_IDLE,
     "no stop program"),
])
def test_config_loader_rejects_invalid_option_with_source_location(
        run_sizes_command, provider, size, expected_error):
    process = run_sizes_command(format_nodemgr_conf({"cloud": provider}), SIZE_TEMPLATE % size)
    assert process.returncode == 2 and expected_error in process.stderr
    assert re.search(r"sizes\.yaml:2" if size else r"nodemgr\.conf:\d+", process.stderr)
    assert "secret" not in process.stderr


def read_examples(page, language):
    return re.findall(f"```{language}\n(.*?)```", (SOURCE / "docs" / page).read_text(), re.DOTALL)


def test_config_loader_accepts_documented_provider_examples(run_sizes_command, tmp_path):
    (tmp_path / "aws.csv").write_text("name,cpus,memory_mib,price\nm6i.large,2,8192,0.096\n")
    shutil.copy(SOURCE / "conf/exec-example.py", tmp_path)
    (aws,), (site,) = read_examples("aws.md", "libconfig"), read_examples("exec.md", "libconfig")
    first, reserved = read_examples("aws.md", "yaml")
    for conf, sizes, name in [(aws, first, "m6i.large"), (aws, reserved, "train"),
                              (site, SIZE_TEMPLATE % "", "small")]:
        process = run_sizes_command(conf, sizes)
        assert process.returncode == 0 and name in process.stdout, process.stderr
