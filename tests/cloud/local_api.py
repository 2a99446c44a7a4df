"""Adapts the local provider, whose machines are namespaces in a sandbox, to the FakeApi
interface."""

import json
import secrets

from harness import Sandbox

# Maps each FakeCloud fault to the local provider's option and a multiplier for its value.
FAULTS = {"capacity": ("capacity", 1), "quota": ("quota_cpus", 2),
          "throttled": ("throttled_creates", 1), "denied": ("denied_creates", 1),
          "lost_replies": ("lost_replies", 1), "late_listings": ("list_delay", 3600)}


class LocalApi:
    """Each LocalApi uses a unique region, so that many tests can share one sandbox."""

    driver = "local"
    machine_type = "small"
    zones = ["zone-a", "zone-b"]
    error_messages = {"capacity": "no more capacity", "quota": "the quota of",
                      "auth": "denied_creates", "throttled": "throttled_creates"}

    @staticmethod
    def start_sandbox():
        return Sandbox(slurm=["JobSubmitPlugins="])

    def __init__(self, sandbox):
        self.sandbox, self.region = sandbox, f"r{secrets.token_hex(4)}"
        self.env = {name: sandbox.env[name] for name in ("PATH", "NODEMGR_SANDBOX")}
        self.options = {"region": self.region}
        self.preexisting_ids = set(sandbox.get_live_machines())

    def wrap_command(self, argv):
        return self.sandbox.build_argv(argv)

    def set_faults(self, **faults):
        for fault, value in faults.items():
            name, factor = FAULTS[fault]
            self.sandbox.set_fault(name, value * factor, self.region)
        if faults.get("late_listings") is False:
            for id in self.get_live_ids():
                tags = self.sandbox.directory / f"machines/{id}/tags"
                tags.write_text(json.dumps(json.loads(tags.read_text()) | {"listed_s": 0.0}))

    def get_live_ids(self):
        return set(self.sandbox.get_live_machines()) - self.preexisting_ids

    def get_user_data(self, id):
        return (self.sandbox.directory / f"machines/{id}/user-data").read_text()

    def close(self):
        """Does nothing, because the machines terminate with the sandbox."""
