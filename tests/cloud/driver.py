"""Calls one of nodemgr's drivers through the program built from driver_cli.c."""

import json
import os
import subprocess
from dataclasses import dataclass

from harness import PREFIX

# driver_cli is not installed, so use the newest binary in PREFIX's sibling directories.
DRIVER_CLI = max(PREFIX.parent.glob("*/tests/cloud/driver_cli"), key=os.path.getmtime)
OFFER = {"id": "small", "size": "small", "digest": "d1", "cpus": 2, "memory_mib": 8192,
         "usable_mib": 7782}
USER_DATA = "#!/bin/bash\n# a + b & c = 100% \"é\"\nexec sleep 600\n"


@dataclass
class CallResult:
    results: list
    ticks: int
    error: str = None
    message: str = ""

    @property
    def ids(self):
        return {machine["id"] for machine in self.results}

    def assert_success(self):
        assert not self.error, self.message
        return self


class Driver:
    """A driver process connected to `api`. `overrides` replaces options of `api`; a value of None
    removes the option."""

    def __init__(self, api, cluster="ours", env=None, **overrides):
        self.api = api
        self.options = {name: value for name, value in (api.options | overrides).items()
                        if value is not None}
        # Use a minimal environment, so that the user's credentials and proxy settings cannot reach
        # the driver.
        self.process = subprocess.Popen(
            api.wrap_command([str(DRIVER_CLI), api.driver, cluster, json.dumps(self.options)]),
            env={"PATH": os.defpath, "HOME": "/nonexistent"} | api.env | (env or {}),
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def close(self):
        if self.process.returncode is None:
            self.process.communicate(timeout=60)
        assert self.process.returncode == 0

    def send_request(self, operation, **fields):
        print(json.dumps({"call": operation, **fields}), file=self.process.stdin, flush=True)

    def run_operation(self, operation, names=(), **fields):
        self.send_request(operation, names=sorted(names), **fields)
        return self.receive_result()

    def receive_result(self):
        return CallResult(**json.loads(self.process.stdout.readline()))

    def create_machines(self, count=1, token="first", all_or_nothing=False, zone=None, offer=None,
                        user_data=USER_DATA, is_repeat=False, keep_listing=False, **size_options):
        return self.run_operation("create", count=count, token=token, all_or_nothing=all_or_nothing,
                                  zone=zone or self.api.zones[0], user_data=user_data,
                                  is_repeat=is_repeat, keep_listing=keep_listing,
                                  offer=OFFER | {"type": self.api.machine_type} | (offer or {}),
                                  options=self.options | size_options)

    def list_machines(self):
        return self.run_operation("list")

    def get_states(self):
        """Returns the state of each listed machine that is not `gone`, keyed by machine id."""
        return {machine["id"]: machine["state"]
                for machine in self.list_machines().assert_success().results
                if machine["state"] != "gone"}
