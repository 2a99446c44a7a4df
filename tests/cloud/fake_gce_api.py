"""A fake Compute Engine API on FakeCloud. This module implements the behaviour, but Google's
discovery documents route each request and validate its parameters, its body and the response."""

import re
import uuid

import jwt

import specs
from fake_cloud import CloudError
from fake_rest_api import ApiError, FakeRestApi

STATUSES = {"running": "RUNNING", "stopped": "TERMINATED", "halted": "TERMINATED"}
OPERATION_ERROR_CODES = {"capacity": "ZONE_RESOURCE_POOL_EXHAUSTED", "quota": "QUOTA_EXCEEDED"}
ZONES = "https://compute.example/compute/v1/projects/our-project/zones"
HANDLER_NAMES = {
    "zoneOperations.get": "get_operation",
    "zoneOperations.list": "list_operations",
    "instances.bulkInsert": "bulk_insert_instances",
    "instances.aggregatedList": "list_instances",
    "instances.get": "get_instance",
    "instances.delete": "delete_instance",
    "instances.stop": "stop_instance",
    "instances.start": "start_instance",
    "machineTypes.aggregatedList": "list_machine_types",
    "services.skus.list": "list_skus",
}


class FakeGceApi(FakeRestApi):
    driver = "gce"
    machine_type = "n2-standard-2"
    zones = ["europe-west1-b", "europe-west1-c"]
    errors_by_class = {
        "capacity": (503, "insufficientCapacity", "The zone does not have enough resources."),
        "quota": (403, "quotaExceeded", "Quota 'N2_CPUS' exceeded."),
        "throttled": (403, "rateLimitExceeded", "Quota exceeded for quota metric 'Queries'."),
        "auth": (403, "forbidden", "Required 'compute.instances.create' permission."),
    }

    def __init__(self, **server_options):
        self.operations = {}
        self.request_ids = {}
        self.unreachable = []
        self.public_key = None
        self.types = []
        self.skus = [{"description": "Network Egress"}]
        super().__init__(**server_options)

    @staticmethod
    def load_spec():
        return {"/compute": specs.load_google_spec("compute"),
                "/v1": specs.load_google_spec("cloudbilling")}

    @classmethod
    def build_options(cls, url):
        return {"project": "our-project", "region": "europe-west1", "zones": cls.zones,
                "image": "global/images/family/slurm", "subnet": "nodes", "retry_wait": 0.01,
                "endpoint": url, "token_endpoint": f"{url}/token", "pricing_endpoint": url,
                "metadata_endpoint": url}

    def build_error_response(self, status, code, message):
        return status, {"error": {"code": status, "message": message,
                                  "errors": [{"reason": code, "message": message}]}}

    def build_token_response(self, login):
        return 200, {"access_token": self.issue_token(login), "expires_in": self.token_lifetime_s}

    def serve_metadata(self, id, request):
        if request.headers["Metadata-Flavor"] != "Google":
            return 403, ""
        item = request.path.removeprefix("/computeMetadata/v1/instance/")
        if item == "service-accounts/default/token":
            return self.build_token_response("metadata")
        return 200, {"name": id, "preempted": str(id in self.interrupted_ids).upper()}[item]

    def exchange_assertion_for_token(self, form):
        assert form["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer"
        try:
            return self.build_token_response(jwt.decode(form["assertion"], self.public_key,
                                                        ["RS256"], leeway=5,
                                                        audience=self.options["token_endpoint"]))
        except jwt.InvalidSignatureError:
            return 400, {"error": "invalid_grant", "error_description": "Invalid JWT Signature."}

    def route_request(self, request):
        if request.route.startswith("/computeMetadata"):
            return self.serve_metadata(None, request)
        if request.route == "/token":
            return self.exchange_assertion_for_token(request.form)
        spec = self.spec[re.match(r"/\w+", request.route)[0]]
        method, path_parameters = spec.match_method(request.command, request.route, request.query)
        assert path_parameters.pop("project", "our-project") == "our-project"
        if request.body:
            spec.validate_value(method["request"], request.json, is_request=True)
        call = method["id"].split(".", 1)[1]
        self.authorize_call(request.headers["Authorization"].removeprefix("Bearer "), call)
        reply = getattr(self, HANDLER_NAMES[call])(request, **path_parameters)
        reply = {key: value for key, value in reply.items() if value}
        spec.validate_value(method["response"], reply)
        mask = specs.parse_field_mask(request.query.get("fields", ""))
        return 200, spec.apply_field_mask(method["response"], reply, mask)

    def begin_operation(self, zone, failures=(), group=None):
        name = f"operation-{len(self.operations)}"
        operation = {"kind": "compute#operation", "name": name, "zone": f"{ZONES}/{zone}"}
        errors = [{"code": code, "message": message} for code, message in failures]
        self.operations[name] = operation | {
            "status": "DONE", "operationGroupId": group or name} | (
                {"error": {"errors": errors}} if errors else {})
        return operation | {"status": "RUNNING"}

    def get_operation_error(self, shortage):
        return OPERATION_ERROR_CODES[shortage], self.errors_by_class[shortage][2]

    def get_operation(self, request, zone, operation):
        completed = self.operations[operation]
        assert completed["zone"].endswith(zone)
        return completed if self.poll_operation(operation) else completed | {"status": "RUNNING",
                                                                             "error": None}

    def list_operations(self, request, zone):
        group = re.fullmatch('operationGroupId="(.+)"', request.query["filter"])[1]
        return {"kind": "compute#operationList", "items": [
            operation for operation in self.operations.values()
            if operation["operationGroupId"] == group]}

    def insert_instances(self, zone, body):
        """Handles a bulk insert. Like the real API, it reports the cause of a partial launch only
        in per-instance operations."""
        names, properties = list(body["perInstanceProperties"]), body["instanceProperties"]
        assert len(names) == int(body["count"]) and "/" not in properties["machineType"]
        for key, value in properties["labels"].items():
            assert re.fullmatch("[a-z][a-z0-9_-]{0,62}=[a-z0-9_-]{0,63}", f"{key}={value}")
        if set(names) & self.get_live_ids():
            raise ApiError(409, "alreadyExists", "The resource already exists.")
        if self.get_capacity_error(zone) == "quota":
            raise CloudError("quota")
        if self.boot_failure:
            return self.begin_operation(zone, [self.boot_failure])
        metadata = {item["key"]: item["value"] for item in properties["metadata"]["items"]}
        machines = []
        for name in names:
            self.spec["/compute"].validate_value({"$ref": "Instance"}, {"name": name})
            if shortage := self.get_capacity_error(zone):
                break
            machines.append(self.accept_machine(name, zone, properties["labels"],
                                                metadata["startup-script"], body))
        if len(machines) < int(body["minCount"]):
            self.cloud.set_state([machine.id for machine in machines], "gone")
            return self.begin_operation(zone, [("VM_MIN_COUNT_NOT_REACHED", "Too few."),
                                               self.get_operation_error(shortage)])
        operation = self.begin_operation(zone)
        if shortage:
            self.begin_operation(zone, [self.get_operation_error(shortage)],
                                 group=operation["name"])
        return operation

    def bulk_insert_instances(self, request, zone):
        key = uuid.UUID(request.query["requestId"])
        if key not in self.request_ids:
            self.request_ids[key] = self.insert_instances(zone, request.json)
        self.drop_reply_if_configured()
        return self.request_ids[key]

    def describe_machine(self, machine):
        properties = self.create_bodies.get(machine.id, {}).get("instanceProperties", {})
        return {"kind": "compute#instance", "name": machine.id, "zone": f"{ZONES}/{machine.zone}",
                "status": STATUSES[machine.state], "labels": machine.tags,
                "description": properties.get("description", ""),
                "metadata": properties.get("metadata", {}),
                "networkInterfaces": [{"name": "nic0", "networkIP": machine.address}]}

    def list_instances(self, request):
        key, value = re.fullmatch(r'labels\.(.+)="(.+)"', request.query["filter"]).groups()
        machines, cursor = self.get_page({key: value}, request.query.get("pageToken"))
        scopes = {f"zones/{zone}": {"warning": {"code": "NO_RESULTS_ON_PAGE"}}
                  for zone in self.zones}
        for zone in {machine.zone for machine in machines}:
            scopes[f"zones/{zone}"] = {"instances": [
                self.describe_machine(machine) for machine in machines if machine.zone == zone]}
        scopes |= {scope: {"warning": {"code": "UNREACHABLE"}} for scope in self.unreachable}
        return {"kind": "compute#instanceAggregatedList", "items": scopes, "nextPageToken": cursor,
                "unreachables": self.unreachable}

    def get_instance(self, request, zone, instance):
        return self.describe_machine(self.get_machine(instance))

    def set_state(self, zone, instance, state):
        assert self.get_machine(instance).zone == zone
        self.cloud.set_state([instance], state)
        return self.begin_operation(zone)

    def delete_instance(self, request, zone, instance):
        return self.set_state(zone, instance, "gone")

    def stop_instance(self, request, zone, instance):
        return self.set_state(zone, instance, "stopped")

    def start_instance(self, request, zone, instance):
        if zone in self.cloud.exhausted_zones:
            return self.begin_operation(zone, [self.get_operation_error("capacity")])
        return self.set_state(zone, instance, "running")

    def list_machine_types(self, request):
        return {"kind": "compute#machineTypeAggregatedList",
                "items": {f"zones/{zone}": {"machineTypes": self.types} for zone in self.zones} | {
                    "zones/europe-west10-a": {"machineTypes": [{"name": "n2-elsewhere-2"}]}}}

    def list_skus(self, request, servicesId):
        offset = int(request.query.get("pageToken", 0))
        return {"skus": self.skus[offset:offset + 4],
                "nextPageToken": offset + 4 < len(self.skus) and str(offset + 4)}

    def get_leaked_resources(self):
        """Returns a machine id for each disk that was not deleted with its machine."""
        return [id for id, body in self.create_bodies.items() if id not in self.get_live_ids()
                for disk in body["instanceProperties"]["disks"] if not disk.get("autoDelete")]
