"""Runs jobs on real Slurm, on machines that a fake cloud creates and the sandbox boots."""

import functools
import json
import re

import pytest

from fake_cloud import UNLIMITED
from fake_ec2_api import Ec2Error, FakeEc2Api, serve_metadata
from fake_exec_api import FakeExecApi
from harness import wait_until
from machine_booter import CONTROLLER_ADDRESS, MachineBooter, format_nodemgr_conf
from moto_api import MARKS, MotoApi, prepare_server_command

pytestmark = MARKS

API_PORT, METADATA_PORT, SITE_PORT, SITE_METADATA_PORT = 5000, 5001, 5002, 5003
SIZE_RESOURCES = "cpus: 2, memory: 8GB"

# The first node listens, and the second connects to it by its Slurm node name.
CONNECT_SCRIPT = """\
import os, socket, subprocess, time
first = subprocess.check_output(["scontrol", "show", "hostnames"], text=True).split()[0]
assert socket.gethostname() == os.environ["SLURMD_NODENAME"]
if socket.gethostname() == first:
    print(first, "received from", socket.create_server(("", 7000)).accept()[0].recv(99).decode())
else:
    for _ in range(300):
        try:
            socket.create_connection((first, 7000)).send(socket.gethostname().encode())
            break
        except ConnectionRefusedError:
            time.sleep(0.1)
"""


def build_ec2_options(host=CONTROLLER_ADDRESS, **overrides):
    return FakeEc2Api.build_options(f"http://{host}:{API_PORT}") | {
        "driver": "ec2",
        "metadata_endpoint": f"http://{CONTROLLER_ADDRESS}:{METADATA_PORT}"} | overrides


def get_node_states(sandbox):
    return sorted(node["state"] for node in sandbox.get_status()["nodes"])


def test_ec2_launches_nodes_for_two_node_job_on_moto(start_networked_sandbox):
    command = prepare_server_command()
    sizes = f"sizes: [{{name: small, type: m6i.large, {SIZE_RESOURCES}, price: 0.096, idle: 1s}}]"
    sandbox, add_server = start_networked_sandbox(sizes, config=format_nodemgr_conf({"local": {}}))
    moto = add_server(MotoApi(command, API_PORT))

    def get_running_addresses():
        return {id: instance["PrivateIpAddress"]
                for id, instance in moto.get_instances("ours").items()
                if instance["State"]["Name"] == "running"}

    add_server(MachineBooter(sandbox, get_running_addresses, moto.get_user_data, serve_metadata,
                             METADATA_PORT))
    keys = sandbox.write_file("keys.json", json.dumps({
        "AccessKeyId": moto.env["AWS_ACCESS_KEY_ID"],
        "SecretAccessKey": moto.env["AWS_SECRET_ACCESS_KEY"]}))
    sandbox.write_file("nodemgr.conf", format_nodemgr_conf({"aws": build_ec2_options(
        "127.0.0.1", image=moto.image, subnets=moto.zones, credentials="process",
        credential_process=f"cat {keys}", tags={"team": "physics"})}))
    wait_until(lambda: "aws" in sandbox.run_command("nodemgr-status --json"),
               "the helper to use moto")

    job = sandbox.submit_job(
        "-N2", f"srun /usr/bin/python3 {sandbox.write_file('connect.py', CONNECT_SCRIPT)}")
    sandbox.wait_for_jobs(job)
    first, second = (f"nm-{id}" for id in moto.get_instances("ours"))
    assert sandbox.read_job_output(job).strip() in (f"{first} received from {second}",
                                                    f"{second} received from {first}")

    sandbox.wait_for_no_nodes()
    instances = moto.get_instances("ours")
    assert len(instances) == 2
    for id, instance in instances.items():
        tags = {tag["Key"]: tag["Value"] for tag in instance["Tags"]}
        assert (instance["State"]["Name"], instance["InstanceType"]) == ("terminated", "m6i.large")
        assert (tags["team"], tags["nodemgr-offer"]) == ("physics", "small")
        assert not any(key in moto.get_user_data(id) for key in moto.env.values())
    assert "nm-i-" not in sandbox.run_command("cat /etc/hosts")


def test_helper_isolates_failure_to_one_of_three_providers(start_networked_sandbox):
    site_options = FakeExecApi.build_options(f"http://{CONTROLLER_ADDRESS}:{SITE_METADATA_PORT}")
    sandbox, add_server = start_networked_sandbox(
        f"""\
defaults: {{idle: 1s}}
sizes:
  - {{name: cloud_spot, provider: aws, type: m6i.large, {SIZE_RESOURCES}, price: 0.5, spot: true,
     disk: 73GB, disk_price: 0.1}}
  - {{name: on_site, provider: site, {SIZE_RESOURCES}, price: 0.1}}
  - {{name: local_vm, provider: local, {SIZE_RESOURCES}, price: 0.1}}
""", config=format_nodemgr_conf({"aws": build_ec2_options(),
                                 "site": site_options | {"driver": "exec"}, "local": {}}),
        env=FakeEc2Api.env | {"RELAY_URL": f"http://{CONTROLLER_ADDRESS}:{SITE_PORT}"})
    sandbox.run_sandboxctl("stop", "helper")
    aws = add_server(FakeEc2Api(address=(CONTROLLER_ADDRESS, API_PORT)))
    site = add_server(FakeExecApi(address=(CONTROLLER_ADDRESS, SITE_PORT)))
    interrupted_ids = set()
    add_server(MachineBooter.from_cloud(
        sandbox, aws.cloud, functools.partial(serve_metadata, interrupted_ids=interrupted_ids),
        METADATA_PORT))
    add_server(MachineBooter.from_cloud(sandbox, site.cloud, lambda id, request: (200, id),
                                        SITE_METADATA_PORT))
    aws.spot_prices = {"m6i.large": [0.03, 0.04]}
    aws.set_faults(exhausted_zones={"subnet-a"})
    sandbox.run_sandboxctl("start", "helper")

    doctor_output = sandbox.run_command("nodemgr doctor --launch cloud_spot")
    assert "in subnet-b" in doctor_output
    assert "no instance or node remains" in doctor_output
    assert not aws.get_live_ids()
    print(doctor_output)

    jobs = [sandbox.submit_blocking_job(f"-C {size}")
            for size in ("cloud_spot", "on_site", "local_vm")]
    sandbox.wait_for_jobs(jobs, "RUNNING")
    assert (len(aws.get_live_ids()), len(site.get_live_ids()),
            len(sandbox.get_live_machines())) == (1, 1, 1)
    cloud_spot, = aws.cloud.get_running_machines()
    assert cloud_spot.zone == "subnet-b"
    prices = {node["size"]: node["price"] for node in sandbox.get_status()["nodes"]}
    assert prices["cloud_spot"] == pytest.approx(0.04 + 0.01), "spot price plus disk price"

    interrupted_ids.add(cloud_spot.id)
    wait_until(lambda: "DRAIN" in sandbox.get_nodes()[f"nm-{cloud_spot.id}"]["State"],
               "the spot notice to drain the node")

    aws.set_faults(denied=UNLIMITED)
    sandbox.unblock_jobs()
    sandbox.wait_for_jobs(jobs)
    wait_until(lambda: not site.get_live_ids() and not sandbox.get_live_machines(),
               "the healthy providers to clean up")
    assert aws.get_live_ids() == {cloud_spot.id}
    wait_until(lambda: "UnauthorizedOperation" in sandbox.run_command("nodemgr-status"),
               "the error to appear in the status")
    aws.set_faults(denied=0)
    wait_until(lambda: not aws.get_live_ids(), "the last instance to be destroyed")


def test_status_shows_server_error_with_age_and_retry_time(start_networked_sandbox):
    sandbox, add_server = start_networked_sandbox(
        f"sizes: [{{name: small, type: m6i.large, {SIZE_RESOURCES}, price: 0.1}}]",
        config=format_nodemgr_conf({"aws": build_ec2_options()}), env=FakeEc2Api.env)
    aws = add_server(FakeEc2Api(address=(CONTROLLER_ADDRESS, API_PORT)))

    def raise_internal_error(**_):
        raise Ec2Error(500, "InternalError", "Internal failure.")

    aws.run_instances = raise_internal_error
    job = sandbox.submit_job(user="nobody")

    def get_status_text(options):
        return " ".join(sandbox.run_command(f"nodemgr-status {options}", user="nobody").split())

    wait_until(lambda: re.search(r"CLOUD-ERROR \d+s in \d+s .*InternalError", get_status_text("")),
               "the error")
    wait_until(lambda: "InternalError" in get_status_text(f"--job {job}"), "the job's reason")
    assert sandbox.get_job(job)["JobState"] == "PENDING"


def test_helper_batches_1000_launches_under_throttling(start_networked_sandbox):
    """Counts the real helper's API calls. No machine is booted."""
    names = "abcde"
    sandbox, add_server = start_networked_sandbox(
        "sizes:\n" + "".join(
            f"  - {{name: {name}, type: m6i.large, {SIZE_RESOURCES}, price: 0.1}}\n"
            for name in names),
        config=format_nodemgr_conf({"aws": build_ec2_options()}), env=FakeEc2Api.env,
        slurm=["MaxNodeCount=4000"])
    sandbox.run_sandboxctl("stop", "helper")
    aws = add_server(FakeEc2Api(address=(CONTROLLER_ADDRESS, API_PORT)))
    aws.set_faults(throttled=UNLIMITED, page_size=400)
    jobs = [sandbox.submit_job(f"-c2 -C {name} --array=1-200") for name in names]
    sandbox.run_sandboxctl("start", "helper")

    wait_until(lambda: "RequestLimitExceeded" in sandbox.run_command("nodemgr-status"),
               "throttling to appear in the status")
    assert "capacity" not in {entry["reason"] for entry in sandbox.get_status()["waiting"]}
    assert not aws.get_live_ids()
    aws.set_faults(throttled=0)
    wait_until(lambda: get_node_states(sandbox) == ["booting"] * 1000, "a thousand instances")
    assert len(aws.get_live_ids()) == 1000
    assert aws.cloud.calls["RunInstances"] <= 20

    def get_page_numbers():
        return [request.get("NextToken", "0")[-1]
                for request in aws.get_requests("DescribeInstances")]

    wait_until(lambda: get_page_numbers()[-3:] == ["0", "1", "2"], "a listing of three calls")
    assert set(aws.cloud.calls) == {"DescribeInstances", "DescribeImages", "RunInstances"}
    print("to launch:", dict(aws.cloud.calls))

    sandbox.run_command(["scancel", *jobs])
    sandbox.run_command("nodemgr wind-down")
    wait_until(lambda: not aws.get_live_ids(), "every instance to be terminated")
    assert aws.cloud.calls["TerminateInstances"] <= 20
    print("total:", dict(aws.cloud.calls))
