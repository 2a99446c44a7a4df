"""Tests specific to the Compute Engine driver."""

import json

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from fake_gce_api import FakeGceApi

pytestmark = pytest.mark.xdist_group("gce")


@pytest.fixture
def api(auto_close):
    return auto_close(FakeGceApi())


def capture_create_properties(api, driver, **options):
    id, = driver.create_machines(**options).assert_success().ids
    return api.create_bodies[id]["instanceProperties"]


def test_gce_create_sends_all_configured_options(api, driver):
    properties = capture_create_properties(
        api, driver, offer={"spot": True, "gres": [{"name": "gpu", "type": "t4", "count": 2}]},
        accelerator="nvidia-tesla-t4", disk=30 * 1024 + 1, disk_type="pd-ssd", gvnic=True,
        network_tags=["slurm"], service_account="node@our-project.example", tags={"team": "a"},
        placement_policy="close")
    disk = properties["disks"][0]["initializeParams"]
    assert (disk["sourceImage"], disk["diskSizeGb"], disk["diskType"], disk["labels"]["team"]) == (
        "global/images/family/slurm", "31", "pd-ssd", "a")
    assert properties["networkInterfaces"] == [
        {"subnetwork": "regions/europe-west1/subnetworks/nodes", "nicType": "GVNIC"}]
    assert properties["guestAccelerators"] == [
        {"acceleratorType": "nvidia-tesla-t4", "acceleratorCount": 2}]
    assert properties["scheduling"] == {
        "provisioningModel": "SPOT", "instanceTerminationAction": "DELETE",
        "automaticRestart": False, "onHostMaintenance": "TERMINATE"}
    assert (properties["machineType"], properties["tags"], properties["resourcePolicies"]) == (
        "n2-standard-2", {"items": ["slurm"]}, ["close"])
    assert properties["serviceAccounts"][0]["email"] == "node@our-project.example"


def test_gce_create_omits_service_account_and_allows_migration_by_default(api, driver):
    properties = capture_create_properties(
        api, driver, subnet="projects/host/regions/europe-west1/subnetworks/shared")
    assert "serviceAccounts" not in properties
    assert properties["scheduling"] == {"automaticRestart": False}
    assert properties["networkInterfaces"][0]["subnetwork"].startswith("projects/host/")


def test_gce_create_uses_four_calls_for_500_instances(api, driver):
    assert len(driver.create_machines(500).assert_success().ids) == 500
    assert api.cloud.calls == {"instances.bulkInsert": 1, "zoneOperations.get": 2,
                               "instances.aggregatedList": 1}


def test_gce_create_adds_no_duplicate_after_request_id_expires(api, driver):
    created_ids = driver.create_machines(2).assert_success().ids
    api.request_ids.clear()
    assert driver.create_machines(2).assert_success().ids == created_ids == api.get_live_ids()


def test_gce_reports_capacity_error_for_rate_limited_operation(api, driver):
    api.boot_failure = "RESOURCE_OPERATION_RATE_EXCEEDED", "The image is used too often."
    assert driver.create_machines().error == "capacity"


def test_list_fails_only_for_unreachable_zone_in_region(api, driver):
    created_ids = driver.create_machines().assert_success().ids
    api.unreachable = ["zones/europe-west10-a"]
    assert driver.list_machines().assert_success().ids == created_ids
    api.unreachable = ["zones/europe-west1-d"]
    result = driver.list_machines()
    assert result.error == "unknown" and "europe-west1-d" in result.message


def write_key(path, key, **overrides):
    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8,
                            serialization.NoEncryption())
    text = json.dumps({"client_email": "helper@our-project.example", "private_key": pem.decode()}
                      | overrides, indent=2)
    path.write_text(f"\ufeff{text}\n", newline="\r\n")
    path.chmod(0o600)
    return str(path)


def test_key_file_login_signs_jwt_assertion(api, open_driver, tmp_path):
    key, other_key = (rsa.generate_private_key(65537, 2048) for _ in range(2))
    api.public_key = key.public_key()
    path = tmp_path / "key.json"
    open_driver(key_file=write_key(path, key)).list_machines().assert_success()
    claims, = api.logins
    assert (claims["iss"], claims["exp"] - claims["iat"]) == ("helper@our-project.example", 3600)

    def get_auth_error():
        result = open_driver(key_file=str(path)).list_machines()
        assert result.error == "auth" and "wrong-secret" not in result.message
        return result.message

    path.chmod(0o644)
    assert "chmod" in get_auth_error()
    write_key(path, other_key)
    assert "invalid_grant: Invalid JWT Signature" in get_auth_error()
    write_key(path, key, private_key="wrong-secret")
    assert "key.json is not a service account's JSON key" in get_auth_error()


def build_sku(description, price, usage="OnDemand", region="europe-west1"):
    rate = {"unitPrice": {"units": str(int(price)), "nanos": round(price % 1 * 1e9)}}
    return {"description": f"{description} running in Belgium", "serviceRegions": [region],
            "category": {"usageType": usage},
            "pricingInfo": [{"pricingExpression": {"tieredRates": [rate]}}]}


def test_gce_catalog_sums_component_prices_or_omits_price(api, driver, tmp_path):
    def build_machine_type(name, gpu=None, **extra):
        gpus = [{"guestAcceleratorType": gpu, "guestAcceleratorCount": 2}] if gpu else []
        return {"name": name, "guestCpus": 2, "memoryMb": 8192, "accelerators": gpus} | extra

    api.types = [build_machine_type("n2-standard-2"),
                 build_machine_type("n2-tiny", isSharedCpu=True), build_machine_type("n2-x-lssd"),
                 build_machine_type("t2a-standard-2", architecture="ARM64"),
                 build_machine_type("n2d-standard-2"), build_machine_type(
                     "n2-gpu", "nvidia-tesla-a100"), build_machine_type("n2-newgpu", "nvidia-b200")]
    api.skus += [
        build_sku("N2 Instance Core", 0.03), build_sku("N2 Instance Ram", 0.005),
        build_sku("Spot Preemptible N2 Instance Core", 0.01, "Preemptible"),
        build_sku("Spot Preemptible N2 Instance Ram", 0.001, "Preemptible"),
        build_sku("N2 Custom Instance Core", 9), build_sku("N2 Sole Tenancy Instance Core", 9),
        build_sku("N2 Instance Core", 9, region="us-east1"),
        build_sku("N2D AMD Instance Core", 0.02),
        build_sku("T2A Arm Instance Core", 0.02), build_sku("T2A Arm Instance Ram", 0.002),
        build_sku("Nvidia Tesla A100 GPU", 2.5), build_sku("Nvidia Tesla A100 80GB GPU", 9),
        build_sku("Nvidia Tesla A100 GPU attached to Spot Preemptible VMs", 1, "Preemptible")]
    assert api.import_catalog(tmp_path) == {
        "n2-standard-2": "2,8192,,0,,x86_64,0.10,0.028",
        "n2-gpu": "2,8192,,2,a100,x86_64,5.10,2.028",
        "t2a-standard-2": "2,8192,,0,,arm64,0.056,",
        "n2-newgpu": "2,8192,,2,b200,x86_64,,",
        **dict.fromkeys(["n2-tiny", "n2-x-lssd", "n2d-standard-2"], "2,8192,,0,,x86_64,,")}
    machine_type, = driver.run_operation("spot_prices", ["n2-gpu"]).assert_success().results
    assert machine_type["name"] == "n2-gpu" and machine_type["spot_price"]


@pytest.mark.parametrize("body", [
    {"instanceProperty": {}}, {"count": 2}, {"count": "two"},
    {"instanceProperties": {"scheduling": {"provisioningModel": "CHEAP"}}},
    {"instanceProperties": {"disks": [{"index": 0}]}}])
def test_discovery_document_rejects_invalid_request(api, body):
    with pytest.raises(AssertionError):
        api.spec["/compute"].validate_value({"$ref": "BulkInsertInstanceResource"}, body,
                                            is_request=True)
