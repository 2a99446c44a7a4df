"""The exec provider contract of docs/exec.md, implemented on FakeCloud. The exec driver runs
relay.sh, which forwards each request to this module."""

import json
from pathlib import Path

from fake_cloud import CloudError, FakeApi


def describe_machine(machine):
    return {"id": machine.id, "address": machine.address, "zone": machine.zone,
            "state": machine.state, "tags": machine.tags}


class FakeExecApi(FakeApi):
    """The create action ignores `all_or_nothing`, so the driver must roll back a partial launch."""

    driver = "exec"
    error_messages = {error_class: f"site error: {error_class}"
                      for error_class in ("capacity", "quota", "throttled", "auth")}

    def __init__(self, **server_options):
        self.inputs = {}
        super().__init__(**server_options)
        self.env = {"RELAY_URL": self.server.url}

    @classmethod
    def build_options(cls, url):
        program = str(Path(__file__).with_name("relay.sh"))
        return dict.fromkeys(["create", "list", "destroy", "stop", "start"], program) | {
            "instance_id": f"curl -fs --noproxy '*' {url}/latest/meta-data/instance-id"}

    def build_response(self, request):
        action, payload = request.path.strip("/"), json.loads(request.body)
        self.inputs[action] = payload
        assert payload["version"] == 1
        try:
            self.cloud.record_call(action)
            return 200, self.run_action(action, payload)
        except CloudError as error:
            error_class, = error.args
            return 200, {"error": {"class": error_class,
                                   "message": self.error_messages[error_class]}}

    def run_action(self, action, payload):
        if action == "create":
            machines = self.cloud.create_machines(
                payload["token"] + payload["tags"]["nodemgr-cluster"], 1, payload["count"],
                payload.get("zone"), payload["tags"], payload["user_data"])
            return {"machines": list(map(describe_machine, machines))}
        if action == "list":
            machines, cursor = self.cloud.get_page(payload["tags"], payload.get("cursor"))
            return {"machines": list(map(describe_machine, machines)), "next": cursor}
        self.cloud.set_state(payload["ids"],
                             {"destroy": "gone", "stop": "stopped", "start": "running"}[action])
        return {}
