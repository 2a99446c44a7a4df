"""Runs moto, a third-party EC2 emulator, with signature and permission checks enabled."""

import base64
import json
import os
import platform
import re
import signal
import subprocess
import tempfile
from pathlib import Path

import boto3
import pytest

from fake_ec2_api import FakeEc2Api
from harness import SOURCE, wait_until

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"  # Applies to boto3 in this process and to moto.

REGION = "eu-west-1"
SERVER_ENV = {"INITIAL_NO_AUTH_ACTION_COUNT": "3",
              "MOTO_EC2_ENABLE_INSTANCE_TYPE_VALIDATION": "true",
              "MOTO_ENABLE_AMI_VALIDATION": "true"}
# Only one xdist worker installs moto. The first installation creates a Debian root, which needs the
# 1800 s timeout.
MARKS = [pytest.mark.xdist_group("moto"), pytest.mark.timeout(1800)]


def prepare_server_command():
    """Installs moto if necessary, and returns the command that starts its server. Debian 12 has no
    moto package, so there the server runs in the trixie root."""
    has_package = platform.freedesktop_os_release().get("VERSION_CODENAME") in ("trixie", "forky")
    in_root = [] if has_package else [str(SOURCE / ".ci/in-root"), "24.11"]
    subprocess.run([*in_root, SOURCE / ".ci/install", "moto"], check=True)
    return [*in_root, "/usr/bin/python3", "-m", "moto.server", "--host=127.0.0.1"]


def read_documented_actions():
    """Returns the actions that the IAM policy in docs/aws.md allows."""
    guide = (SOURCE / "docs/aws.md").read_text()
    policy = json.loads(re.search(r"```json\n(.*?)```", guide, re.DOTALL)[1])
    return [action for statement in policy["Statement"] for action in statement["Action"]]


class MotoApi:
    """A moto server with the FakeApi interface. The credentials in `env` have only the documented
    permissions; the `ec2` client has all permissions."""

    driver = "ec2"
    machine_type = "m6i.large"

    def __init__(self, command, port=0):
        self.log = tempfile.NamedTemporaryFile(prefix="moto-")
        self.process = subprocess.Popen([*command, f"--port={port}"], env=os.environ | SERVER_ENV,
                                        stdout=self.log, stderr=self.log, start_new_session=True)
        try:
            self.url = wait_until(self.find_url, "moto to start", 120)
            self.create_iam_users_and_vpc()
        except BaseException:
            self.close()
            raise

    def find_url(self):
        log = Path(self.log.name).read_text()
        assert self.process.poll() is None, log
        return (match := re.search(r"Running on (http://127\.0\.0\.1:\d+)", log)) and match[1]

    def create_client(self, service, keys):
        return boto3.client(service, REGION, endpoint_url=self.url,
                            config=boto3.session.Config(proxies={}),
                            **{name.lower(): value for name, value in keys.items()})

    def add_user(self, keys, name, actions):
        iam = self.create_client("iam", keys)
        iam.create_user(UserName=name)
        iam.put_user_policy(UserName=name, PolicyName=name, PolicyDocument=json.dumps({
            "Version": "2012-10-17",
            "Statement": [{"Effect": "Allow", "Action": actions, "Resource": "*"}]}))
        key = iam.create_access_key(UserName=name)["AccessKey"]
        return {"AWS_ACCESS_KEY_ID": key["AccessKeyId"],
                "AWS_SECRET_ACCESS_KEY": key["SecretAccessKey"]}

    def create_iam_users_and_vpc(self):
        admin = self.add_user(FakeEc2Api.env, "admin", ["*"])
        self.env = self.add_user(admin, "nodemgr", read_documented_actions())
        self.ec2 = self.create_client("ec2", admin)
        # The VPC uses the sandbox's address range.
        network = self.ec2.create_vpc(CidrBlock="10.200.0.0/16")["Vpc"]["VpcId"]
        self.zones = [
            self.ec2.create_subnet(VpcId=network, CidrBlock=block)["Subnet"]["SubnetId"]
            for block in ("10.200.201.0/24", "10.200.202.0/24")]
        self.image = self.ec2.describe_images(Owners=["amazon"])["Images"][0]["ImageId"]
        self.options = FakeEc2Api.build_options(self.url) | {"image": self.image,
                                                             "subnets": self.zones}

    def wrap_command(self, argv):
        return argv

    def get_instances(self, cluster):
        reply = self.ec2.describe_instances(
            Filters=[{"Name": "tag:nodemgr-cluster", "Values": [cluster]}])
        return {instance["InstanceId"]: instance for reservation in reply["Reservations"]
                for instance in reservation["Instances"]}

    def get_user_data(self, id):
        reply = self.ec2.describe_instance_attribute(InstanceId=id, Attribute="userData")
        return base64.b64decode(reply["UserData"]["Value"]).decode()

    def close(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.log.close()
