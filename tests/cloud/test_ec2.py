"""Tests specific to the EC2 driver. Requests are parsed with AWS's service model and compared in
boto3's parameter format."""

import pytest

from fake_ec2_api import FakeEc2Api, build_error_response

MANAGED_TAGS = {"nodemgr-cluster": "ours", "nodemgr-token": "first", "nodemgr-offer": "small",
                "nodemgr-digest": "d1", "nodemgr-prefix": "nm", "nodemgr-price": "96000"}


@pytest.fixture
def api(auto_close):
    return auto_close(FakeEc2Api())


@pytest.fixture
def capture_run_request(api, driver):
    def capture_create_request(**options):
        driver.create_machines(**options).assert_success()
        return api.get_requests("RunInstances")[-1]

    return capture_create_request


def get_tags(request):
    return {specification["ResourceType"]: {tag["Key"]: tag["Value"]
                                            for tag in specification["Tags"]}
            for specification in request["TagSpecifications"]}


def test_ec2_create_sends_configured_size_options(capture_run_request):
    request = capture_run_request(count=4, zone="subnet-b", image="ami-2",
                                  security_groups=["sg-1", "sg-2"],
                                  instance_profile="node", key_name="admin", placement_group="near",
                                  disk=50 * 1024 + 1, disk_type="gp3",
                                  tags={"cost centre": "R&D", "nodemgr-cluster": "other"})
    assert get_tags(request) == dict.fromkeys(["instance", "volume", "network-interface"],
                                              MANAGED_TAGS | {"cost centre": "R&D"})
    for name in ("ClientToken", "UserData", "TagSpecifications"):
        del request[name]
    assert request == {
        "ImageId": "ami-2", "InstanceType": "m6i.large", "MinCount": 1, "MaxCount": 4,
        "SubnetId": "subnet-b", "SecurityGroupIds": ["sg-1", "sg-2"], "KeyName": "admin",
        "IamInstanceProfile": {"Name": "node"}, "Placement": {"GroupName": "near"},
        "InstanceInitiatedShutdownBehavior": "terminate",
        "MetadataOptions": {"HttpTokens": "required"},
        "BlockDeviceMappings": [{"DeviceName": "/dev/sda1", "Ebs": {
            "DeleteOnTermination": True, "VolumeSize": 51, "VolumeType": "gp3"}}]}


def test_spot_create_sends_tagged_one_time_request(capture_run_request):
    request = capture_run_request(offer={"spot": True})
    assert request["InstanceMarketOptions"] == {
        "MarketType": "spot", "SpotOptions": {"SpotInstanceType": "one-time"}}
    assert get_tags(request)["spot-instances-request"] == MANAGED_TAGS


def test_ec2_create_targets_configured_capacity_reservation(capture_run_request):
    request = capture_run_request(reservation="cr-1", capacity_block=True)
    assert request["CapacityReservationSpecification"] == {
        "CapacityReservationTarget": {"CapacityReservationId": "cr-1"}}
    assert request["InstanceMarketOptions"] == {"MarketType": "capacity-block"}


def test_create_assigns_network_card_to_each_efa(capture_run_request):
    assert capture_run_request(efa=3, security_groups=["sg-1"])["NetworkInterfaces"] == [
        {"NetworkCardIndex": card, "DeviceIndex": device, "InterfaceType": "efa",
         "Groups": ["sg-1"], "SubnetId": "subnet-a", "DeleteOnTermination": True}
        for card, device in [(0, 0), (1, 1), (2, 1)]]


def test_create_sets_delete_on_termination_for_image_disks(api, capture_run_request):
    api.image_disks += [{"DeviceName": "/dev/sdb", "VirtualName": "ephemeral0"},
                        {"DeviceName": "/dev/sdc", "Ebs": {"VolumeSize": 9}}]
    assert capture_run_request()["BlockDeviceMappings"] == [
        {"DeviceName": "/dev/sdc", "Ebs": {"DeleteOnTermination": True, "VolumeSize": 9}}]
    capture_run_request(token="second")
    assert len(api.get_requests("DescribeImages")) == 1


def test_create_references_launch_template_by_name_or_id(api, capture_run_request):
    assert capture_run_request(launch_template="hpc")["LaunchTemplate"] == {
        "LaunchTemplateName": "hpc", "Version": "$Default"}
    api.template = {"NetworkInterfaces": [{"DeleteOnTermination": True}]}
    request = capture_run_request(token="second", launch_template="lt-0123456789abcdef0:7")
    assert request["LaunchTemplate"] == {"LaunchTemplateId": "lt-0123456789abcdef0", "Version": "7"}
    assert request["NetworkInterfaces"][0]["SubnetId"] == "subnet-a"


@pytest.mark.parametrize("template, options, expected_error", [
    ({"BlockDeviceMappings": [{"Ebs": {"DeleteOnTermination": False}}]}, {}, "a disk that"),
    ({"NetworkInterfaces": [{"DeviceIndex": 0}]}, {}, "an interface that may outlive"),
    ({"DisableApiTermination": True}, {}, "termination protection"),
    ({"InstanceMarketOptions": {"SpotOptions": {"SpotInstanceType": "persistent"}}}, {},
     "persistent spot"),
    ({}, {"image": "ami-gone"}, "image ami-gone is not in this region"),
    ({}, {"user_data": "#" * 16385}, "16 KB"),
])
def test_ec2_create_rejects_invalid_or_resource_leaking_options(
        api, driver, template, options, expected_error):
    api.template = template
    result = driver.create_machines(launch_template="hpc", **options)
    assert result.error == "config" and expected_error in result.message
    assert not api.get_requests("RunInstances")


def test_ec2_classifies_error_by_code_before_status(api, open_driver):
    driver = open_driver(retries=0)
    for error_class, codes in {
        "capacity": "InsufficientInstanceCapacity InsufficientHostCapacity InsufficientCapacity "
                    "InsufficientVolumeCapacity InsufficientFreeAddressesInSubnet Unsupported "
                    "ReservationCapacityExceeded SpotMaxPriceTooLow",
        "quota": "VcpuLimitExceeded InstanceLimitExceeded MaxSpotInstanceCountExceeded "
                 "VolumeLimitExceeded",
        "throttled": "RequestLimitExceeded Throttling EC2ThrottledException",
        "auth": "AuthFailure.ServiceLinkedRoleCreationNotPermitted RequestExpired",
        "config": "InvalidAMIID.NotFound UnsupportedOperation TagLimitExceeded",
    }.items():
        for code in codes.split():
            status = 400 if error_class != "capacity" else 500
            api.build_response = lambda request: build_error_response(status, code, "why")
            result = driver.list_machines()
            assert (result.error, result.message) == (error_class,
                                                      f"DescribeInstances: {code}: why")


def test_ec2_list_reports_reason_for_terminated_instance(api, driver):
    out_of_capacity, reclaimed = (api.cloud.machines[id]
                                  for id in sorted(driver.create_machines(2).assert_success().ids))
    out_of_capacity.state, out_of_capacity.reason = "gone", "Server.InsufficientInstanceCapacity"
    reclaimed.state, reclaimed.reason = "shutting-down", "Server.SpotInstanceTermination"
    first, second = driver.list_machines().results
    assert first["no_capacity"] and first["message"].startswith(out_of_capacity.reason)
    assert (second["state"], second["noticed"]) == ("dying", True)


def test_destroy_continues_past_protected_and_missing_instances(api, driver):
    ids = sorted(driver.create_machines(9).assert_success().ids)
    api.protected_ids = {ids[2]}
    describe_instances = api.describe_instances

    def describe_then_remove_instance(**request):
        reply = describe_instances(**request)
        del api.cloud.machines[ids[7]]
        return reply

    api.describe_instances = describe_then_remove_instance
    result = driver.run_operation("destroy", ids)
    assert f"{ids[2]} is protected" in result.message
    assert api.get_live_ids() == {ids[2]}


def test_destroy_batches_1200_instances_into_two_calls(api, driver):
    ids = {api.cloud.add_machine("subnet-a", MANAGED_TAGS).id for _ in range(1200)}
    driver.run_operation("destroy", ids).assert_success()
    assert not api.get_live_ids()
    assert len(api.get_requests("TerminateInstances")) == 2


def test_ec2_returns_maximum_spot_price_across_zones(api, driver):
    api.spot_prices = {"m6i.large": [0.031, 0.0455, 0.04], "c6i.large": [0.02]}
    assert driver.run_operation("spot_prices",
                                ["m6i.large", "x9.huge"]).assert_success().results == [
        {"name": "m6i.large", "spot_price": 45500}, {"name": "x9.huge"}]
