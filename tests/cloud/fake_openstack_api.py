"""Fake Nova and Keystone APIs on FakeCloud. This module implements the behaviour, but Nova's and
Keystone's schemas validate each request, and Tempest's schemas validate each Nova response."""

import base64
import datetime
import re
import uuid
from urllib.parse import urlencode

import specs
from fake_rest_api import ApiError, FakeRestApi

SECRET = "a secret: of the tests"
IMAGE, NETWORK = (str(uuid.UUID(int=number)) for number in (1, 2))
TIMESTAMP = "2030-01-01T00:00:00Z"
LINKS = [{"rel": "self", "href": "https://nova.example/"}]
STATUSES = {"running": "ACTIVE", "stopped": "SHELVED_OFFLOADED", "halted": "SHUTOFF",
            "failed": "ERROR"}
ROUTES = {
    "POST /servers": "create_server",
    "GET /servers/detail": "list_servers",
    "GET /servers/([0-9a-f-]{36})": "show_server",
    "DELETE /servers/([^/]+)": "delete_server",
    "POST /servers/([^/]+)/action": "run_server_action",
    "GET /flavors/detail": "list_flavors",
}


def build_flavor(id, name, vcpus=2, ram=8192, disk=20, **extra_specs):
    return {"id": id, "name": name, "vcpus": vcpus, "ram": ram, "disk": disk, "swap": "",
            "description": None, "links": LINKS, "extra_specs": extra_specs}


class FakeOpenStackApi(FakeRestApi):
    driver = "openstack"
    machine_type = "m1.large"
    zones = ["east", "west"]
    errors_by_class = {
        "capacity": (500, "computeFault", "No valid host was found. "),
        "quota": (403, "forbidden", "Quota exceeded for cores: Requested 2, but already used 20"),
        "throttled": (413, "overLimit", "This request was rate-limited."),
        "auth": (403, "forbidden", "Policy doesn't allow this to be performed."),
    }

    def __init__(self, **server_options):
        self.flavors = [build_flavor("7", self.machine_type)]
        self.regions = ["one"]
        self.unreachable_ids = set()  # The ids of the servers in a cell that does not respond.
        # The server ids that the next search by the `nodemgr-token` tag omits, as if their create
        # requests were still in flight.
        self.in_flight_ids = set()
        super().__init__(**server_options)

    load_spec = staticmethod(specs.load_openstack_spec)

    @property
    def error_messages(self):
        return {name: message.strip() for name, message in super().error_messages.items()}

    @classmethod
    def build_options(cls, url):
        return {"image": IMAGE, "network": NETWORK, "zones": cls.zones, "retry_wait": 0.01,
                "metadata_endpoint": url}

    @classmethod
    def build_env(cls, url):
        return {"OS_AUTH_URL": f"{url}/identity", "OS_APPLICATION_CREDENTIAL_ID": "c1",
                "OS_APPLICATION_CREDENTIAL_SECRET": SECRET}

    def build_error_response(self, status, code, message):
        return status, {code: {"code": status, "message": message}}

    def serve_metadata(self, id, request):
        assert request.path == "/openstack/2018-08-27/meta_data.json"
        return 200, {"meta": {"uuid": "a-tag-of-the-site"}, "uuid": id}

    def authenticate_user(self, auth):
        specs.check_schema(self.spec.logins.token_issue, auth)
        method, = auth["identity"]["methods"]
        credentials = auth["identity"][method]
        assert ("scope" in auth) == (method == "password")
        if (credentials.get("secret") or credentials["user"]["password"]) != SECRET:
            raise ApiError(401, "error", "The request you have made requires authentication.")
        expiry = datetime.datetime.utcnow() + datetime.timedelta(seconds=self.token_lifetime_s)
        catalog = [{"type": service_type, "endpoints": [
            {"interface": interface, "region_id": region,
             "url": f"{self.server.url}/{service_type}/{region}/{interface}/v2.1"}
            for region in self.regions for interface in ("internal", "public")]}
                   for service_type in ("image", "compute")]
        return (201, {"token": {"expires_at": f"{expiry.isoformat()}Z", "catalog": catalog}},
                {"X-Subject-Token": self.issue_token(auth)})

    def route_request(self, request):
        if request.route == "/identity/v3/auth/tokens":
            return self.authenticate_user(request.json["auth"])
        self.endpoint, path = re.fullmatch("/compute/(.+)/v2.1(.+)", request.route).groups()
        assert request.headers["OpenStack-API-Version"] == "compute 2.67"
        (call, match), = [(call, match) for pattern, call in ROUTES.items()
                          if (match := re.fullmatch(pattern, f"{request.command} {path}"))]
        self.authorize_call(request.headers["X-Auth-Token"], call)
        return getattr(self, call)(request, *match.groups())

    def validate_response(self, schema, body):
        specs.check_schema(schema["response_body"], body)
        return schema["status_code"][0], body

    def create_server(self, request):
        specs.check_schema(self.spec.requests.create_v267, request.json)
        server = request.json["server"]
        assert server["flavorRef"] in [flavor["id"] for flavor in self.flavors]
        machine = self.accept_machine(str(uuid.uuid4()), server.get("availability_zone"),
                                      server["metadata"],
                                      base64.b64decode(server["user_data"], validate=True).decode(),
                                      request.json)
        self.drop_reply_if_configured()
        return self.validate_response(self.spec.servers_v2_1.create_server,
                                      {"server": {"id": machine.id, "links": LINKS}})

    def get_requested_server(self, machine):
        return self.create_bodies.get(machine.id,
                                      {"server": {"name": "unmanaged", "tags": []}})["server"]

    def describe_machine(self, machine):
        is_built = machine.id not in self.create_bodies or self.poll_operation(machine.id)
        addresses = [{"addr": "fd00::1", "version": 6, "OS-EXT-IPS:type": "fixed"},
                     {"addr": "192.0.2.1", "version": 4, "OS-EXT-IPS:type": "floating"},
                     {"addr": machine.address, "version": 4, "OS-EXT-IPS:type": "fixed"}]
        fault = machine.reason and {"code": 500, "created": TIMESTAMP, "message": machine.reason[1]}
        return {
            "id": machine.id, "name": self.get_requested_server(machine)["name"],
            "metadata": machine.tags,
            "tags": self.get_requested_server(machine)["tags"], "addresses": {"private": addresses},
            "status": "BUILD" if not is_built else "ERROR" if fault else STATUSES[machine.state],
            "OS-EXT-STS:power_state": int(machine.state == "running"),
            "OS-EXT-STS:task_state": None if is_built else "spawning", "image": "",
            "flavor": {"original_name": self.machine_type, "vcpus": 2, "ram": 8192, "disk": 20,
                       "swap": 0,
                       "ephemeral": 0}, "user_id": "u", "tenant_id": "t", "created": TIMESTAMP,
            "updated": TIMESTAMP, "links": LINKS, "hostId": "", "description": None,
            "trusted_image_certificates": None} | ({"fault": fault} if fault and is_built else {})

    def list_servers(self, request):
        """Nova stores a server before it responds to the create request, and lists it from then on.
        Therefore `late_listings` does not affect a search by the `nodemgr-token` tag."""
        schema = self.spec.requests.query_params_v266
        assert set(request.query) <= set(schema["properties"]), "Nova would ignore a filter"
        specs.check_schema(schema, {name: [value] for name, value in request.query.items()})
        key, value = request.query["tags"].split("=")
        if key == "nodemgr-token":
            machines, cursor = map(self.get_machine, self.get_live_ids() - self.in_flight_ids), None
            self.in_flight_ids = set()
        else:
            machines, cursor = self.get_page({"nodemgr-cluster": value},
                                             request.query.get("marker"))
        page = {"servers": [
            self.describe_machine(machine) for machine in machines
            if machine.id not in self.unreachable_ids and (
                self.cloud.ignores_filters or
                f"{key}={value}" in self.get_requested_server(machine)["tags"])]}
        if cursor:
            query = urlencode(request.query | {"marker": cursor})
            page["servers_links"] = [{"rel": "next",
                                      "href": f"{self.server.url}{request.route}?{query}"}]
        return self.validate_response(self.spec.servers.list_servers_detail, page)

    def show_server(self, request, id):
        if id in self.unreachable_ids:
            raise ApiError(500, "computeFault", "Unexpected API Error.")
        return self.validate_response(self.spec.servers.get_server,
                                      {"server": self.describe_machine(self.get_machine(id))})

    def delete_server(self, request, id):
        self.get_machine(id).state = "gone"
        return 204, ""

    def run_server_action(self, request, id):
        (action, argument), = request.json.items()
        allowed_states, state = {"shelve": ({"running", "halted"}, "stopped"),
                                 "unshelve": ({"stopped"}, "running")}[action]
        assert argument is None
        if self.get_machine(id).state not in allowed_states:
            raise ApiError(409, "conflictingRequest", f"Cannot '{action}' in this state")
        self.get_machine(id).state = state
        return 202, ""

    def list_flavors(self, request):
        return self.validate_response(self.spec.flavors.list_flavors_details,
                                      {"flavors": self.flavors})

    def get_leaked_resources(self):
        """Returns the volumes that were not deleted with their servers."""
        return [volume for id, body in self.create_bodies.items() if id not in self.get_live_ids()
                for volume in body["server"].get("block_device_mapping_v2", [])
                if not volume.get("delete_on_termination")]
