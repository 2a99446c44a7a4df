"""Tests the EC2 driver and conf/exec-example.py against moto, and verifies the results with
boto3."""

import csv
import json
import subprocess

import pytest
from botocore.validate import validate_parameters

from driver import USER_DATA
from fake_ec2_api import FakeEc2Api, get_operation_model
from harness import NODEMGR, SOURCE
from machine_booter import format_nodemgr_conf
from moto_api import MARKS, REGION, MotoApi, prepare_server_command

pytestmark = MARKS


@pytest.fixture(scope="module")
def api():
    moto = MotoApi(prepare_server_command())
    yield moto
    moto.close()


def get_instance_states(api, cluster):
    return {id: instance["State"]["Name"] for id, instance in api.get_instances(cluster).items()}


def test_ec2_reports_instance_state_from_create_to_destroy_on_moto(api, open_driver):
    driver = open_driver("lifecycle")
    group = api.ec2.create_security_group(GroupName="nodes", Description="nodes")["GroupId"]
    ids = driver.create_machines(2, all_or_nothing=True, zone=api.zones[1], security_groups=[group],
                                 disk=30 * 1024, tags={"cost centre": "R&D"}).assert_success().ids
    instances = api.get_instances("lifecycle")
    assert set(instances) == ids and len(ids) == 2
    for machine in driver.list_machines().assert_success().results:
        instance = instances[machine["id"]]
        assert (instance["InstanceType"], instance["SubnetId"]) == ("m6i.large", api.zones[1])
        assert (machine["address"], machine["zone"], machine["token"]) == (
            instance["PrivateIpAddress"], api.zones[1], "first")
        assert [entry["GroupId"] for entry in instance["SecurityGroups"]] == [group]
        assert {"Key": "cost centre", "Value": "R&D"} in instance["Tags"]
        assert api.get_user_data(machine["id"]) == USER_DATA

    def get_volume_sizes():
        reply = api.ec2.describe_volumes(
            Filters=[{"Name": "tag:nodemgr-cluster", "Values": ["lifecycle"]}])
        return [volume["Size"] for volume in reply["Volumes"]]

    assert get_volume_sizes() == [30, 30]
    for operation, state in [("stop", "stopped"), ("start", "running"), ("destroy", "terminated")]:
        driver.run_operation(operation, ids).assert_success()
        assert get_instance_states(api, "lifecycle") == dict.fromkeys(ids, state)
    assert driver.get_states() == {} and get_volume_sizes() == []


def test_ec2_creates_spot_instance_from_launch_template(api, open_driver):
    api.ec2.create_launch_template(LaunchTemplateName="hpc", LaunchTemplateData={"KeyName": "k"})
    open_driver("spot").create_machines(offer={"spot": True},
                                        launch_template="hpc:1").assert_success()
    instance, = api.get_instances("spot").values()
    assert instance["InstanceLifecycle"] == "spot"


def test_ec2_reports_distinct_error_classes_for_wrong_secret_and_subnet(open_driver):
    assert open_driver(env={"AWS_SECRET_ACCESS_KEY": "wrong"}).list_machines().error == "auth"
    result = open_driver().create_machines(zone="subnet-00000000")
    assert result.error == "config" and "InvalidSubnetID.NotFound" in result.message


def test_exec_example_creates_lists_and_destroys_machines_on_moto(api, open_driver, monkeypatch):
    monkeypatch.setattr(api, "driver", "exec")
    programs = dict.fromkeys(["create", "list", "destroy"], str(SOURCE / "conf/exec-example.py"))
    driver = open_driver("example", env={"AWS_EC2_METADATA_DISABLED": "true"}, **programs,
                         settings={"region": REGION, "endpoint": api.url})
    ids = driver.create_machines(2, all_or_nothing=True).assert_success().ids
    assert get_instance_states(api, "example") == driver.get_states() == dict.fromkeys(ids,
                                                                                       "running")
    driver.run_operation("destroy", ids).assert_success()
    assert get_instance_states(api, "example") == dict.fromkeys(ids, "terminated") and len(ids) == 2


class FakePriceListApi(FakeEc2Api):
    """A fake Price List API, which moto lacks. It returns one product per page."""

    PRICES = [("m6i.large", "0.1070000000"), ("g5.12xlarge", "6.3316700000"),
              ("c7g.large", "0.0775000000"), ("z9.unsold", "1.0")]

    def build_response(self, request):
        self.check_signature(request, "pricing", "us-east-1")
        assert request.headers["X-Amz-Target"] == "AWSPriceListService.GetProducts"
        assert request.headers["Content-Type"] == "application/x-amz-json-1.1"
        payload = json.loads(request.body)
        validate_parameters(payload, get_operation_model("GetProducts", "pricing").input_shape)
        assert {"Type": "TERM_MATCH", "Field": "regionCode", "Value": REGION} in payload["Filters"]
        page = int(payload.get("NextToken", 0))
        if page == self.cloud.failing_page:
            return 400, {"__type": "AccessDeniedException", "Message": "access denied"}
        name, price = self.PRICES[page]
        terms = {"OnDemand": {"A": {"priceDimensions": {"B": {"pricePerUnit": {"USD": price}}}}}}
        product = json.dumps({"product": {"attributes": {"instanceType": name}}, "terms": terms})
        pagination = {"NextToken": str(page + 1)} if page + 1 < len(self.PRICES) else {}
        return 200, {"PriceList": [product]} | pagination


def test_catalog_import_writes_types_and_prices_from_moto(api, auto_close, tmp_path):
    prices = auto_close(FakePriceListApi())
    prices.keys = {api.env["AWS_ACCESS_KEY_ID"]: (api.env["AWS_SECRET_ACCESS_KEY"], None)}
    (tmp_path / "nodemgr.conf").write_text(format_nodemgr_conf(
        {"aws": api.options | {"driver": "ec2", "pricing_endpoint": prices.server.url}}))
    (tmp_path / "sizes.yaml").write_text("sizes: [{catalog: aws.csv, arch: x86_64}]\n")

    def run_sizes_command(*options):
        return subprocess.run([NODEMGR, "sizes", "--config", "nodemgr.conf", *options], text=True,
                              cwd=tmp_path, env=api.env, capture_output=True, timeout=120)

    process = run_sizes_command("--import", "aws", "--output", "aws.csv")
    assert process.returncode == 0, process.stderr
    catalog = (tmp_path / "aws.csv").read_text()
    rows = {row[0]: row[1:] for row in csv.reader(catalog.splitlines())}
    assert len(rows) > 700 and not {"z9.unsold", "mac1.metal"} & set(rows)
    assert rows["g5.12xlarge"][:-1] == ["48", "196608", "", "4", "a10g", "x86_64", "6.33167"]
    assert rows["c7g.large"][:-1] == ["2", "4096", "", "0", "", "arm64", "0.0775"]
    assert rows["m6i.large"][-2:] == ["0.107", "0.00001"]
    assert "m6i.large" in run_sizes_command().stdout

    prices.set_faults(failing_page=2)
    process = run_sizes_command("--import", "aws", "--output", "aws.csv")
    assert process.returncode == 1 and "AccessDeniedException: access denied" in process.stderr
    assert (tmp_path / "aws.csv").read_text() == catalog
    assert "currency is EUR" in run_sizes_command("--import", "aws", "--set", "currency=EUR").stderr
    assert "the configuration has: aws" in run_sizes_command("--import", "gce").stderr
