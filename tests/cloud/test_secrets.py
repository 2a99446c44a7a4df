"""Launches a node, then searches nodemgr's files and output for secrets."""

import base64
import functools

from fake_ec2_api import KEY, SECRET, FakeEc2Api, serve_metadata
from harness import wait_until
from machine_booter import CONTROLLER_ADDRESS, MachineBooter, format_nodemgr_conf
from test_on_slurm import API_PORT, METADATA_PORT, SIZE_RESOURCES, build_ec2_options

TOKEN = "the-session-token"


def test_nodemgr_omits_secrets_from_files_and_output(start_networked_sandbox):
    sandbox, add_server = start_networked_sandbox(
        f"sizes: [{{name: S, type: m6i.large, {SIZE_RESOURCES}, price: 0.1}}]",
        config=format_nodemgr_conf({"aws": build_ec2_options()}),
        env=FakeEc2Api.env | {"AWS_SESSION_TOKEN": TOKEN})
    aws = add_server(FakeEc2Api(address=(CONTROLLER_ADDRESS, API_PORT)))
    add_server(MachineBooter.from_cloud(
        sandbox, aws.cloud, functools.partial(serve_metadata, interrupted_ids=()), METADATA_PORT))
    # The fake API's authentication error quotes the request's key and session token.
    wait_until(lambda: "could not validate" in str(sandbox.get_status()),
               "the authentication error")
    outputs = {"the authentication error": str(sandbox.get_status()).encode()}
    aws.keys[KEY] = SECRET, TOKEN
    sandbox.run_sandboxctl("restart", "helper")
    sandbox.wait_for_jobs(sandbox.submit_blocking_job(), "RUNNING")

    machine, = aws.cloud.machines.values()
    outputs["user data and tags"] = f"{machine.user_data}{machine.tags}".encode()
    for command in ("ps -eww -o args", "scontrol show node", "nodemgr-status --json",
                    "nodemgr-status --events", "nodemgr check", "nodemgr sizes --json"):
        outputs[command] = sandbox.run_command(command).encode()
    for pattern in ("log/**/*.log", "machines/*/console", "ledger/*", "*.last-good"):
        assert list(sandbox.directory.glob(pattern)), pattern
        outputs |= {path.name: path.read_bytes() for path in sandbox.directory.glob(pattern)}

    munge_key = (sandbox.directory / "munge.key").read_bytes()[:24]
    secrets = [SECRET.encode(), TOKEN.encode(), munge_key, munge_key.hex().encode(),
               base64.b64encode(munge_key)]
    leaks = [source for source, content in outputs.items()
             if any(secret in content for secret in secrets)]
    assert not leaks, f"there is a secret in {', '.join(leaks)}"
