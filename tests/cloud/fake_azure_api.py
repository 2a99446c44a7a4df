"""A fake Azure API on FakeCloud. This module implements the behaviour, but each Compute URL must
equal the one that Microsoft's SDK builds, and the SDK's models validate every request and response
body."""

import base64
import copy
import re
from urllib.parse import quote, urlencode

import specs
from fake_rest_api import ApiError, FakeRestApi

SUBSCRIPTION, GROUP = "11111111-2222-3333-4444-555555555555", "Slurm-Nodes"
GROUP_PATH = f"/subscriptions/{SUBSCRIPTION}/resourceGroups/{GROUP}/providers"
MACHINES_PATH = f"{GROUP_PATH}/Microsoft.Compute/virtualMachines"
COMPUTE_PATH = f"/subscriptions/{SUBSCRIPTION}/providers/Microsoft.Compute"
SECRET = "a~secret+of/the tests"
POWER_STATES = {"running": "running", "stopped": "deallocated", "halted": "stopped",
                "failed": "deallocated"}
ROUTES = {
    f"PUT {MACHINES_PATH}/([^/]+)": "put_machine",
    f"PATCH {MACHINES_PATH}/([^/]+)": "update_machine",
    f"GET {MACHINES_PATH}/([^/]+)": "get_machine_view",
    f"DELETE {MACHINES_PATH}/([^/]+)": "delete_machine",
    f"POST {MACHINES_PATH}/([^/]+)/deallocate": "deallocate_machine",
    f"POST {MACHINES_PATH}/([^/]+)/start": "start_machine",
    f"GET {MACHINES_PATH}": "list_machines",
    f"GET {COMPUTE_PATH}/virtualMachines": "list_power_states",
    f"GET {COMPUTE_PATH}/skus": "list_skus",
    f"GET {COMPUTE_PATH}/operations/([0-9]+)": "get_operation",
    f"GET {GROUP_PATH}/Microsoft.Network/networkInterfaces": "list_interfaces",
}


class FakeAzureApi(FakeRestApi):
    driver = "azure"
    machine_type = "Standard_D2s_v5"
    zones = ["1", "2"]
    list_calls_per_page = 3  # One call each for tags, power states and addresses.
    errors_by_class = {
        "capacity": (409, "ZonalAllocationFailed", "We do not have sufficient capacity."),
        "quota": (409, "OperationNotAllowed", "It exceeds approved Total Regional Cores quota."),
        "throttled": (429, "OperationNotAllowed", "Too many requests have been received."),
        "auth": (403, "AuthorizationFailed", "The client does not have authorization."),
    }

    def __init__(self, **server_options):
        self.operations = []
        self.operations_host = None
        self.image_disks = []
        self.has_read_permission = True
        self.skus = []
        self.prices = []
        super().__init__(**server_options)

    load_spec = staticmethod(specs.load_azure_spec)

    @classmethod
    def build_options(cls, url):
        return {"subscription": SUBSCRIPTION, "resource_group": GROUP, "region": "westeurope",
                "zones": cls.zones, "image": f"{GROUP_PATH}/Microsoft.Compute/images/slurm",
                "subnet": f"{GROUP_PATH}/Microsoft.Network/virtualNetworks/hpc/subnets/nodes",
                "ssh_key": "ssh-ed25519 AAAA", "retry_wait": 0.01, "endpoint": url,
                "token_endpoint": url, "pricing_endpoint": url, "metadata_endpoint": url}

    def build_error_response(self, status, code, message):
        self.spec.compute.validate_value("ApiError", error := {"code": code, "message": message})
        return status, {"error": error}

    def serve_metadata(self, id, request):
        self.parse_request(request)
        if request.headers["Metadata"] != "true" or "api-version" not in request.query:
            return 400, ""
        if request.route == "/metadata/identity/oauth2/token":
            assert request.query["resource"] == f"{self.server.url}/"
            return 200, {"access_token": self.issue_token(request.query),
                         "expires_in": str(self.token_lifetime_s)}
        if request.route == "/metadata/scheduledevents":
            return 200, {
                "Events": [{"EventType": "Preempt" if id in self.interrupted_ids else "Freeze",
                            "Resources": [id]}]}
        assert (request.route, request.query["format"]) == ("/metadata/instance/compute/name",
                                                            "text")
        return 200, id

    def exchange_secret_for_token(self, request):
        form = request.form
        assert (form["grant_type"], form["scope"]) == ("client_credentials",
                                                       f"{self.server.url}/.default")
        if form["client_secret"] != SECRET:
            return 401, {"error": "invalid_client", "error_description": "AADSTS7000215: Invalid."}
        return 200, {"access_token": self.issue_token((request.route, form["client_id"])),
                     "expires_in": self.token_lifetime_s}

    def route_request(self, request):
        if request.route.startswith("/metadata"):
            return self.serve_metadata(None, request)
        if request.route.endswith("/oauth2/v2.0/token"):
            return self.exchange_secret_for_token(request)
        if request.route == "/api/retail/prices":
            return self.list_prices(request)
        (call, match), = [(call, match) for pattern, call in ROUTES.items()
                          if (match := re.fullmatch(pattern, f"{request.command} {request.route}"))]
        self.authorize_call(request.headers["Authorization"].removeprefix("Bearer "), call)
        return getattr(self, call)(request, *match.groups())

    def check_url(self, request, operation, name=None, **extra):
        if "cursor" not in request.query:
            self.spec.compute.check_url(operation, request.command, request.path, vm_name=name,
                                        subscription_id=SUBSCRIPTION, resource_group_name=GROUP,
                                        **extra)

    def begin_operation(self, failure=None):
        self.operations.append(failure)
        return {"Azure-AsyncOperation": f"{self.operations_host or self.server.url}{COMPUTE_PATH}"
                f"/operations/{len(self.operations) - 1}?api-version=1"}

    def get_operation(self, request, number):
        if not self.poll_operation(number):
            return 200, {"status": "InProgress"}
        if failure := self.operations[int(number)]:
            return 200, {"status": "Failed"} | self.build_error_response(200, *failure)[1]
        return 200, {"status": "Succeeded"}

    def build_instance_view(self, machine):
        code, message = machine.reason or (None, None)
        provisioning = {"code": f"ProvisioningState/failed/{code}",
                        "message": message} if code else {
            "code": "ProvisioningState/succeeded"}
        return {"statuses": [provisioning, {"code": f"PowerState/{POWER_STATES[machine.state]}"}]}

    def describe_machine(self, machine, **extra):
        storage = self.create_bodies.get(machine.id, {}).get("properties", {}).get("storageProfile")
        description = {
            "id": f"{MACHINES_PATH}/{machine.id}", "name": machine.id, "location": "westeurope",
            "tags": machine.tags, "zones": [machine.zone] if machine.zone else [],
            "properties": {"provisioningState": "Failed" if machine.reason else "Succeeded",
                           "storageProfile": storage or {}} | extra}
        self.spec.compute.validate_value("VirtualMachine", description)
        return description

    def put_machine(self, request, name):
        self.check_url(request, "create_or_update", name)
        self.spec.compute.validate_value("VirtualMachine", body := request.json, is_request=True)
        custom_data = body["properties"]["osProfile"]["customData"]
        script = base64.b64decode(custom_data, validate=True).decode()
        if name not in self.get_live_ids():
            self.accept_machine(name, body.get("zones", [None])[0], body["tags"], script, body)
            body["properties"]["storageProfile"]["dataDisks"] = copy.deepcopy(self.image_disks)
        machine = self.get_machine(name)
        if script != machine.user_data:
            raise ApiError(409, "PropertyChangeNotAllowed", "Changing customData is not allowed.")
        self.drop_reply_if_configured()
        return (201, self.describe_machine(machine, provisioningState="Creating"),
                self.begin_operation(machine.reason))

    def update_machine(self, request, name):
        self.check_url(request, "update", name)
        self.spec.compute.validate_value("VirtualMachineUpdate", request.json, is_request=True)
        self.create_bodies[name]["properties"]["storageProfile"] |= (
            request.json["properties"]["storageProfile"])
        return 200, self.describe_machine(self.get_machine(name)), self.begin_operation()

    def get_machine_view(self, request, name):
        self.check_url(request, "get", name, expand="instanceView")
        if not self.has_read_permission:
            raise ApiError(*self.errors_by_class["auth"])
        return 200, self.describe_machine(machine := self.get_machine(name),
                                          instanceView=self.build_instance_view(machine))

    def set_state(self, name, state):
        self.get_machine(name).state = state
        return 202, "", self.begin_operation()

    def delete_machine(self, request, name):
        self.check_url(request, "delete", name, force_deletion=True)
        return self.set_state(name, "gone") if name in self.get_live_ids() else (204, "")

    def deallocate_machine(self, request, name):
        self.check_url(request, "deallocate", name)
        return self.set_state(name, "stopped")

    def start_machine(self, request, name):
        self.check_url(request, "start", name)
        if self.get_machine(name).zone in self.cloud.exhausted_zones:
            return 202, "", self.begin_operation(self.errors_by_class["capacity"][1:])
        return self.set_state(name, "running")

    def build_list_response(self, request, models, model_name, describe_item):
        """Returns one page of the unfiltered machine list, because Azure cannot filter by tag."""
        machines, cursor = self.get_page({}, request.query.get("cursor"))
        page = {"value": list(map(describe_item, machines)) if self.has_read_permission else []}
        if cursor:
            page["nextLink"] = f"{self.server.url}{request.route}?cursor={quote(cursor, safe='')}"
        models.validate_value(model_name, page)
        return 200, page

    def list_machines(self, request):
        self.check_url(request, "list")
        return self.build_list_response(request, self.spec.compute, "VirtualMachineListResult",
                                        self.describe_machine)

    def list_power_states(self, request):
        self.check_url(request, "list_all", status_only="true")
        return self.build_list_response(
            request, self.spec.compute, "VirtualMachineListResult", lambda machine: {
                "id": f"{MACHINES_PATH.upper()}/{machine.id}", "location": "westeurope",
                "properties": {"instanceView": self.build_instance_view(machine)}})

    def list_interfaces(self, request):
        assert "cursor" in request.query or request.query == {"api-version": "2022-07-01"}
        return self.build_list_response(
            request, self.spec.network, "NetworkInterfaceListResult", lambda machine: {
                "properties": {
                    "primary": True,
                    "virtualMachine": {"id": f"{MACHINES_PATH.lower()}/{machine.id}"},
                    "ipConfigurations": [{"properties": {"privateIPAddress": machine.address}}]}})

    def list_skus(self, request):
        self.spec.skus.check_url("list", request.command, request.path,
                                 subscription_id=SUBSCRIPTION, filter="location eq 'westeurope'")
        self.spec.skus.validate_value("ResourceSkusResult", page := {"value": self.skus})
        return 200, page

    def list_prices(self, request):
        """Serves the retail prices API, for which the SDK has no model."""
        assert "Authorization" not in request.headers
        assert "armRegionName eq 'westeurope'" in request.query["$filter"]
        offset = int(request.query.get("$skip", 0))
        query = urlencode(request.query | {"$skip": offset + 2})
        next_link = f"{self.server.url}{request.route}?{query}"
        return 200, {"Items": self.prices[offset:offset + 2],
                     "NextPageLink": next_link if offset + 2 < len(self.prices) else None}

    def get_leaked_resources(self):
        """Returns the disks and network interfaces that were not deleted with their machines."""
        def get_resources(machine):
            storage, network = machine["storageProfile"], machine["networkProfile"]
            return [storage["osDisk"], *storage["dataDisks"], *(
                interface["properties"] for interface in network["networkInterfaceConfigurations"])]

        return [resource for id, body in self.create_bodies.items() if id not in self.get_live_ids()
                for resource in get_resources(body["properties"])
                if resource.get("deleteOption") != "Delete"]
