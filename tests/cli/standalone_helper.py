"""Runs a real nodemgr-helper without Slurm.

The test sends the plugin's requests, and the exec driver stores machines as files in a directory.
"""

import contextlib
import json
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from harness import PREFIX, SIZES, wait_until

CLOUD_SCRIPT = """\
#!/usr/bin/python3
import json, pathlib, sys
machines = pathlib.Path(__file__).parent / "machines"
request = json.load(sys.stdin)
found = {path.stem: json.loads(path.read_text()) for path in machines.glob("*.json")}
if sys.argv[1] == "create":
    names = [f"{request['token']}-{i}" for i in range(request["count"])]
    found = {name: {"id": name, "state": "running", "tags": request["tags"],
                    "address": f"10.0.{i // 250}.{i % 250 + 1}"}
             for i, name in enumerate(names, len(found))}
    for name, machine in found.items():
        (machines / name).write_text(json.dumps(machine))
        (machines / name).rename(machines / f"{name}.json")
if sys.argv[1] == "destroy":
    for name in request["ids"]:
        (machines / f"{name}.json").unlink(missing_ok=True)
json.dump({"machines": list(found.values())}, sys.stdout)
"""

CONFIG = """\
cluster = "test"; state_dir = "state"; slurm_user = "daemon";
limits = { max_nodes = 100000; };
providers = {
    exec = { create = "cloud"; list = "cloud"; destroy = "cloud"; instance_id = "true"; };
};
"""


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextlib.contextmanager
def switch_user(user):
    os.seteuid(pwd.getpwnam(user).pw_uid)
    try:
        yield
    finally:
        os.seteuid(0)


class Connection:
    def __init__(self, path, user):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(60)
        with switch_user(user):
            self.socket.connect(str(path))
        self.responses = self.socket.makefile("rb")

    def receive_response(self):
        return json.loads(self.responses.readline())

    def send_request(self, request_name, **members):
        request = {"version": 1, "ask": request_name, **members}
        self.socket.sendall(json.dumps(request).encode() + b"\n")
        return self.receive_response()

    def close(self):
        self.responses.close()
        self.socket.close()


class Site:
    """The files that one or more helpers share."""

    def __init__(self):
        self.directory = Path(tempfile.mkdtemp(prefix="nodemgr-test-"))
        self.directory.chmod(0o755)
        (self.directory / "machines").mkdir()
        self.write_file("cloud", CLOUD_SCRIPT).chmod(0o755)
        self.write_file("nodemgr.conf", CONFIG)
        self.write_file("sizes.yaml", SIZES)
        self.helpers = []

    def write_file(self, name, contents):
        """Replaces the file `name` with `contents` by renaming a temporary file, as editors do."""
        temporary_path = self.directory / f"{name}~"
        temporary_path.write_text(contents)
        return temporary_path.replace(self.directory / name)

    def list_machines(self):
        return sorted(path.stem for path in (self.directory / "machines").glob("*.json"))

    def start_helper(self, *settings, name="helper"):
        self.helpers.append(Helper(self, name, settings))
        return self.helpers[-1]

    def close(self):
        exit_statuses = [helper.stop() for helper in self.helpers
                         if helper.process.returncode is None]
        shutil.rmtree(self.directory)
        assert not any(exit_statuses), f"a helper ended with {exit_statuses}"


class Helper:
    def __init__(self, site, name, settings):
        self.socket = site.directory / f"{name}.sock"
        self.env = os.environ | {"NODEMGR_SOCKET": str(self.socket)}
        self.argv = [PREFIX / "bin/nodemgr-helper", "--config", site.directory / "nodemgr.conf",
                     *(f"--set={setting}" for setting in ("metrics=off", *settings))]
        self.process = subprocess.Popen(self.argv, env=self.env)
        wait_until(self.is_listening, "the helper to listen")

    def is_listening(self):
        assert self.process.poll() is None
        with contextlib.suppress(OSError):
            return self.get_status()

    def stop(self):
        self.process.terminate()
        return self.process.wait(30)

    def kill(self):
        self.process.kill()
        self.process.wait(30)

    def connect(self, user="root"):
        return Connection(self.socket, user)

    def send_request(self, request_name, user="root", **members):
        with contextlib.closing(self.connect(user)) as connection:
            return connection.send_request(request_name, **members)

    def get_status(self, user="root", **query):
        return self.send_request("status", user, query=query)["status"]

    def get_instances(self):
        return self.send_request("sync")["fleet"].get("instances", [])

    def run_pass(self, report=None, **update):
        """Waits for the initial sync, sends one fleet update, and returns the launch count."""
        def get_synced_state():
            response = self.send_request("sync")
            return response["fleet"].get("complete") and response

        state = wait_until(get_synced_state)
        update |= {"epoch": state["fleet"]["epoch"], "settings_number": state["settings"]["number"]}
        report = {"taken_s": int(time.time()), **(report or {})}
        return self.send_request("orders", orders=update, report=report)["launched"]

    def launch_instances(self, count=1, offer="S"):
        """Launches `count` instances of `offer`, waits until every instance has a node name, and
        returns all instances of the fleet."""
        assert self.run_pass(launches=[{"offer": offer}] * count) == count
        wait_until(lambda: all("name" in instance for instance in self.get_instances()),
                   "the create response")
        return self.get_instances()

    def release_all_instances(self):
        self.run_pass(changes=[
            {"instance": instance["id"], "from": instance["state"], "to": "destroying"}
            for instance in self.get_instances()])
