#!/usr/bin/python3
"""All the programs of an exec provider in one file; docs/exec.md has the contract.

It supports any cloud that has an EC2 API, through boto3, with the settings "region" and "endpoint".
To support another cloud, rewrite the functions above main.
"""

import json
import sys
from typing import Any, Callable

import boto3  # type: ignore
from botocore.exceptions import ClientError  # type: ignore

Json = dict[str, Any]

STATES = {"pending": "starting", "shutting-down": "dying", "terminated": "gone"}
ERROR_CLASSES = {
    "InsufficientInstanceCapacity": "capacity",
    "InstanceLimitExceeded": "quota",
    "VcpuLimitExceeded": "quota",
    "RequestLimitExceeded": "throttled",
    "AuthFailure": "auth",
    "UnauthorizedOperation": "auth",
}


def convert_instance(instance: Json) -> Json:
    state = instance["State"]["Name"]
    return {
        "id": instance["InstanceId"],
        "state": STATES.get(state, state),
        "address": instance.get("PrivateIpAddress"),
        "zone": instance.get("SubnetId"),
        "tags": {tag["Key"]: tag["Value"] for tag in instance.get("Tags", [])},
    }


def create_machines(cloud: Any, request: Json) -> Json:
    tags = [{"Key": key, "Value": value} for key, value in request["tags"].items()]
    response = cloud.run_instances(
        ClientToken=f"{request['token']}-{request['tags']['nodemgr-cluster']}"[:64],
        ImageId=request["image"],
        InstanceType=request["type"],
        SubnetId=request["zone"],
        MinCount=request["count"] if request["all_or_nothing"] else 1,
        MaxCount=request["count"],
        UserData=request["user_data"],
        InstanceInitiatedShutdownBehavior="terminate",
        TagSpecifications=[{"ResourceType": "instance", "Tags": tags}],
    )
    return {"machines": [convert_instance(instance) for instance in response["Instances"]]}


def list_machines(cloud: Any, request: Json) -> Json:
    filters = [{"Name": f"tag:{key}", "Values": [value]} for key, value in request["tags"].items()]
    page = {"NextToken": request["cursor"]} if "cursor" in request else {}
    response = cloud.describe_instances(Filters=filters, MaxResults=1000, **page)
    machines = [convert_instance(instance) for reservation in response["Reservations"]
                for instance in reservation["Instances"]]
    return {"machines": machines, "next": response.get("NextToken")}


def destroy_machines(cloud: Any, request: Json) -> Json:
    for first in range(0, len(request["ids"]), 1000):
        cloud.terminate_instances(InstanceIds=request["ids"][first:first + 1000])
    return {}


def convert_error(error: ClientError) -> Json:
    # After a 5xx response the outcome is unknown: the server may have created machines.
    status = error.response["ResponseMetadata"]["HTTPStatusCode"]
    default_class = "config" if status < 500 else "unknown"
    return {"class": ERROR_CLASSES.get(error.response["Error"]["Code"], default_class),
            "message": str(error)}


def main() -> None:
    actions: dict[str, Callable[[Any, Json], Json]] = {
        "create": create_machines, "list": list_machines, "destroy": destroy_machines}
    request = json.load(sys.stdin)
    cloud = boto3.client("ec2", region_name=request["settings"]["region"],
                         endpoint_url=request["settings"]["endpoint"])
    try:
        result = actions[sys.argv[1]](cloud, request)
    except ClientError as error:
        result = {"error": convert_error(error)}
    json.dump(result, sys.stdout)


if __name__ == "__main__":
    main()
