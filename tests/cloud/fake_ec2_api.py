"""A fake EC2 API on FakeCloud. This module implements the behaviour, but botocore verifies every
signature, and AWS's service model defines the valid parameters and the element names of
responses."""

import base64
import functools
from urllib.parse import parse_qsl
from xml.sax.saxutils import escape

import botocore.auth
import botocore.awsrequest
import botocore.credentials
import botocore.loaders
import botocore.model

from fake_cloud import CloudError, FakeApi

KEY, SECRET = "AKIDOFTHETESTS", "secret/of+the:tests"
ERRORS_BY_CLASS = {
    "capacity": (500, "InsufficientInstanceCapacity", "We do not have <enough> of that type."),
    "quota": (400, "VcpuLimitExceeded", "That is more vCPUs than your limit allows."),
    "throttled": (503, "RequestLimitExceeded", "Request limit exceeded."),
    "auth": (403, "UnauthorizedOperation", "You may not perform this operation."),
}


class Ec2Error(Exception):
    """An EC2 error response. The arguments are the HTTP status, the error code and the message."""


@functools.cache
def get_operation_model(name, service="ec2"):
    return load_service_model(service).operation_model(name)


@functools.cache
def load_service_model(service):
    description = botocore.loaders.Loader().load_service_model(service, "service-2")
    return botocore.model.ServiceModel(description)


def parse_query(shape, tree):
    """Converts `tree`, keyed by wire names, to boto3's parameter format. An unknown name raises
    KeyError."""
    if shape.type_name == "structure":
        members = {}
        for name, member in shape.members.items():
            wire_name = member.serialization.get("queryName") or member.serialization.get("name",
                                                                                          name)
            members[wire_name[0].upper() + wire_name[1:]] = name, member
        value = {members[wire_name][0]: parse_query(members[wire_name][1], tree[wire_name])
                 for wire_name in tree}
        assert set(shape.required_members) <= set(value)
        return value
    if shape.type_name == "list":
        return [parse_query(shape.member, tree[str(index + 1)]) for index in range(len(tree))]
    parsers = {"integer": int, "boolean": {"true": True, "false": False}.__getitem__}
    return parsers.get(shape.type_name, str)(tree)


def parse_form(body):
    tree = {}
    for name, value in parse_qsl(body.decode(), strict_parsing=True, keep_blank_values=True):
        *path, leaf = name.split(".")
        functools.reduce(lambda branch, key: branch.setdefault(key, {}), path, tree)[leaf] = value
    assert tree.pop("Version") == "2016-11-15"
    action = tree.pop("Action")
    return action, parse_query(get_operation_model(action).input_shape, tree)


def format_xml(name, shape, value):
    if shape.type_name == "structure":
        parts = [(shape.members[key], part) for key, part in value.items() if part is not None]
        content = "".join(format_xml(member_shape.serialization["name"], member_shape, part)
                          for member_shape, part in parts)
    elif shape.type_name == "list":
        content = "".join(format_xml("item", shape.member, part) for part in value)
    else:
        content = str(value).lower() if isinstance(value, bool) else escape(str(value))
    return f"<{name}>{content}</{name}>\n"


def build_error_response(status, code, message):
    return status, (f"<Response><Errors><Error><Code>{code}</Code><Message>{escape(message)}"
                    "</Message></Error></Errors><RequestID>1</RequestID></Response>")


def describe_machine(machine):
    gone = machine.state == "gone"
    reason = machine.reason and {"Code": machine.reason, "Message": f"{machine.reason}: terminated"}
    return {"InstanceId": machine.id, "State": {"Name": "terminated" if gone else machine.state},
            "PrivateIpAddress": None if gone else machine.address, "SubnetId": machine.zone,
            "StateReason": reason,
            "Tags": [{"Key": key, "Value": value} for key, value in machine.tags.items()]}


def serve_metadata(id, request, interrupted_ids=()):
    """Returns the metadata service's response to `request` from the machine `id`. A session token
    (IMDSv2) is required."""
    if (request.command, request.path) == ("PUT", "/latest/api/token"):
        return 200, f"session-{id}"
    if request.headers["X-aws-ec2-metadata-token"] != f"session-{id}":
        return 401, ""
    if request.path == "/latest/meta-data/spot/instance-action":
        return (200, {"action": "terminate"}) if id in interrupted_ids else (404, "")
    assert request.path == "/latest/meta-data/instance-id"
    return 200, id


class FakeEc2Api(FakeApi):
    driver = "ec2"
    zones = ["subnet-a", "subnet-b"]
    env = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_SESSION_TOKEN": ""}
    error_messages = {error_class: f"{code}: {message}"
                      for error_class, (_, code, message) in ERRORS_BY_CLASS.items()}

    def __init__(self, **server_options):
        self.keys = {KEY: (SECRET, None)}  # Maps each access key id to its (secret, session token).
        self.requests = []
        self.first_run_parameters = {}
        self.protected_ids = set()
        self.template = {}
        self.image_disks = [{"DeviceName": "/dev/sda1", "Ebs": {"DeleteOnTermination": True}}]
        self.spot_prices = {}  # Maps each machine type to a list with one price per zone.
        super().__init__(**server_options)

    @classmethod
    def build_options(cls, url):
        return {"region": "eu-west-1", "credentials": "environment", "image": "ami-1",
                "subnets": cls.zones, "retry_wait": 0.01,
                "endpoint": url, "pricing_endpoint": url, "metadata_endpoint": url}

    def get_requests(self, action):
        return [request for name, request in self.requests if name == action]

    def check_signature(self, request, service="ec2", region="eu-west-1"):
        fields = dict(part.strip().split("=") for part in
                      request.headers["Authorization"].removeprefix("AWS4-HMAC-SHA256").split(","))
        key = fields["Credential"].split("/")[0]
        secret, token = self.keys.get(key, ("", None))
        signed = botocore.awsrequest.AWSRequest(
            "POST", f"http://{request.headers['Host']}{request.path}", data=request.body,
            headers={name: request.headers[name] for name in fields["SignedHeaders"].split(";")})
        signed.context["timestamp"] = request.headers["X-Amz-Date"]
        signer = botocore.auth.SigV4Auth(botocore.credentials.Credentials(key, secret), service,
                                         region)
        string_to_sign = signer.string_to_sign(signed, signer.canonical_request(signed))
        sent_token = signed.headers.get("X-Amz-Security-Token")
        if signer.signature(string_to_sign, signed) != fields["Signature"] or sent_token != token:
            raise Ec2Error(401, "AuthFailure", f"We could not validate {key} with {sent_token}")

    def build_response(self, request):
        action, arguments = parse_form(request.body)
        self.requests.append((action, arguments))
        try:
            self.check_signature(request)
            self.cloud.record_call(action)
            reply = getattr(self, botocore.xform_name(action))(**arguments)
        except CloudError as error:
            return build_error_response(*ERRORS_BY_CLASS[error.args[0]])
        except Ec2Error as error:
            return build_error_response(*error.args)
        return 200, '<?xml version="1.0"?>\n' + format_xml(
            f"{action}Response", get_operation_model(action).output_shape, reply)

    def describe_images(self, ImageIds):
        image = {"State": "available", "RootDeviceName": "/dev/sda1",
                 "BlockDeviceMappings": self.image_disks}
        return {"Images": [] if ImageIds == ["ami-gone"] else [image]}

    def describe_launch_template_versions(self, **_):
        return {"LaunchTemplateVersions": [{"LaunchTemplateData": self.template}]}

    def describe_spot_price_history(self, InstanceTypes=None, **_):
        return {"SpotPriceHistory": [
            {"InstanceType": name, "SpotPrice": f"{price:f}"}
            for name in InstanceTypes or self.spot_prices
            for price in self.spot_prices.get(name, [])]}

    def run_instances(self, **parameters):
        subnet = parameters.get("SubnetId") or parameters["NetworkInterfaces"][0]["SubnetId"]
        assert len(parameters["ClientToken"]) <= 64
        assert not ("NetworkInterfaces" in parameters and {"SubnetId",
                                                           "SecurityGroupIds"} & set(parameters))
        key = parameters["ClientToken"], subnet
        if key in self.cloud.launches and self.first_run_parameters[key] != parameters:
            raise Ec2Error(400, "IdempotentParameterMismatch", "The arguments have changed.")
        self.first_run_parameters[key] = parameters
        tags, = (part["Tags"] for part in parameters["TagSpecifications"]
                 if part["ResourceType"] == "instance")
        machines = self.cloud.create_machines(
            key, parameters["MinCount"], parameters["MaxCount"], subnet,
            {tag["Key"]: tag["Value"] for tag in tags},
            base64.b64decode(parameters["UserData"], validate=True).decode())
        return {"Instances": list(map(describe_machine, machines))}

    def describe_instances(self, Filters, MaxResults, NextToken=None):
        filters = {part["Name"]: part["Values"] for part in Filters}
        assert 5 <= MaxResults <= 1000 and sum(map(len, filters.values())) <= 200
        ids = filters.pop("instance-id", None)
        tags = {name.removeprefix("tag:"): value for name, (value,) in filters.items()}
        machines, cursor = self.cloud.get_page(tags, NextToken, ids and set(ids))
        groups = [machines[index:index + 3] for index in range(0, len(machines), 3)]
        return {"Reservations": [{"Instances": list(map(describe_machine, group))}
                                 for group in groups],
                "NextToken": cursor}

    def set_state(self, ids, state):
        assert len(ids) <= 1000
        if unknown := set(ids) - set(self.cloud.machines):
            raise Ec2Error(400, "InvalidInstanceID.NotFound", f"{min(unknown)} does not exist")
        if protected := set(ids) & self.protected_ids:
            raise Ec2Error(400, "OperationNotPermitted", f"{min(protected)} is protected")
        self.cloud.set_state(ids, state)
        return [{"InstanceId": id} for id in ids]

    def terminate_instances(self, InstanceIds):
        return {"TerminatingInstances": self.set_state(InstanceIds, "gone")}

    def stop_instances(self, InstanceIds):
        return {"StoppingInstances": self.set_state(InstanceIds, "stopped")}

    def start_instances(self, InstanceIds):
        return {"StartingInstances": self.set_state(InstanceIds, "running")}
