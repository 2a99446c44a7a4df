"""Tests specific to the Azure driver."""

import pytest

from fake_azure_api import GROUP_PATH, SECRET, FakeAzureApi
from fake_cloud import FakeHttpServer

pytestmark = pytest.mark.xdist_group("azure")


@pytest.fixture
def api(auto_close):
    return auto_close(FakeAzureApi())


def capture_create_body(api, driver, **options):
    id, = driver.create_machines(**options).assert_success().ids
    return api.create_bodies[id]


def test_azure_create_sends_all_configured_options(api, driver):
    identity = f"{GROUP_PATH}/Microsoft.ManagedIdentity/userAssignedIdentities/node"
    body = capture_create_body(api, driver, offer={"spot": True}, disk=64 * 1024,
                               disk_type="Premium_LRS", identity=identity, security_group="/nsg",
                               placement_group="/ppg", accelerated_network=True,
                               trusted_launch=True, admin_user="ops", tags={"Cost centre": "R&D"})
    properties = body["properties"]
    assert (body["location"], body["zones"], body["tags"]["Cost centre"]) == (
        "westeurope", ["1"], "R&D")
    assert body["identity"] == {"type": "UserAssigned", "userAssignedIdentities": {identity: {}}}
    assert (properties["priority"], properties["evictionPolicy"], properties["billingProfile"]) == (
        "Spot", "Delete", {"maxPrice": -1})
    assert (properties["hardwareProfile"], properties["proximityPlacementGroup"],
            properties["securityProfile"]) == (
        {"vmSize": api.machine_type}, {"id": "/ppg"}, {"securityType": "TrustedLaunch"})
    disk = properties["storageProfile"]["osDisk"]
    assert (disk["diskSizeGB"], disk["managedDisk"]) == (64, {"storageAccountType": "Premium_LRS"})
    interface = properties["networkProfile"]["networkInterfaceConfigurations"][0]["properties"]
    assert interface["enableAcceleratedNetworking"]
    assert interface["networkSecurityGroup"] == {"id": "/nsg"}
    assert interface["ipConfigurations"][0]["properties"]["subnet"]["id"] == api.options["subnet"]
    assert properties["osProfile"]["linuxConfiguration"]["ssh"]["publicKeys"] == [
        {"path": "/home/ops/.ssh/authorized_keys", "keyData": "ssh-ed25519 AAAA"}]


@pytest.mark.parametrize("image, reference", [
    ("/subscriptions/s/images/a:b", {"id": "/subscriptions/s/images/a:b"}),
    ("/CommunityGalleries/g/i", {"communityGalleryImageId": "/CommunityGalleries/g/i"}),
    ("/SharedGalleries/g/i", {"sharedGalleryImageId": "/SharedGalleries/g/i"}),
    ("Debian:debian-12:12:latest",
     {"publisher": "Debian", "offer": "debian-12", "sku": "12", "version": "latest"})])
def test_create_builds_image_reference_for_each_format(api, driver, image, reference):
    properties = capture_create_body(api, driver, image=image)["properties"]
    assert properties["storageProfile"]["imageReference"] == reference


def test_create_omits_zones_in_region_without_zones(api, driver, monkeypatch):
    monkeypatch.setattr(api, "zones", [None])
    assert "zones" not in capture_create_body(api, driver)
    assert "zone" not in driver.list_machines().results[0]


def test_destroy_deletes_image_data_disks_and_keeps_attached_disk(api, driver):
    attached = {"lun": 1, "createOption": "Attach", "deleteOption": "Detach"}
    api.image_disks = [{"lun": 0, "createOption": "FromImage", "deleteOption": "Detach"}, attached]
    driver.run_operation("destroy", driver.create_machines().assert_success().ids).assert_success()
    assert not api.get_live_ids() and api.get_leaked_resources() == [attached]


def test_list_reports_auth_error_after_read_permission_is_revoked(api, driver):
    created_ids = driver.create_machines().assert_success().ids
    assert driver.list_machines().ids == created_ids
    api.has_read_permission = False
    assert driver.list_machines().error == driver.list_machines().error == "auth"


def test_operation_poll_rejects_url_on_another_host(api, driver, auto_close):
    other_server = auto_close(
        FakeHttpServer(lambda request: pytest.fail("the other host received a request")))
    api.operations_host = other_server.url
    result = driver.create_machines()
    assert result.error == "unknown" and "another host" in result.message


def test_login_sends_client_id_of_user_assigned_identity(api, open_driver):
    open_driver(client_id="c1").list_machines().assert_success()
    assert api.logins[0]["client_id"] == "c1"


def test_azure_login_sends_and_redacts_secret_from_client_secret_file(api, open_driver, tmp_path):
    path = tmp_path / "secret"
    path.touch(0o600)

    def list_machines_with_secret(secret):
        path.write_text(secret)
        return open_driver(tenant="t1", client_id="c1",
                           client_secret_file=str(path)).list_machines()

    list_machines_with_secret(f"\ufeff{SECRET}\r\n").assert_success()
    assert api.logins == [("/t1/oauth2/v2.0/token", "c1")]
    result = list_machines_with_secret("wrong-secret")
    assert result.error == "auth" and "AADSTS7000215" in result.message
    assert "wrong-secret" not in result.message


def build_sku(name, restriction=None, resourceType="virtualMachines", **capabilities):
    values = {"vCPUs": 4, "MemoryGB": 3.5} | capabilities
    return {"name": name, "resourceType": resourceType,
            "restrictions": [{"type": restriction}] if restriction else [],
            "capabilities": [{"name": key, "value": str(value)} for key, value in values.items()]}


def test_azure_catalog_lists_linux_prices_and_omits_restricted_skus(api, driver, tmp_path):
    api.skus = [build_sku("Standard_D4ps_v5", "Zone", CpuArchitectureType="Arm64"),
                build_sku("Standard_E4-2s_v5", vCPUsAvailable=2),
                build_sku("Standard_NC4as_T4_v3", GPUs=1),
                build_sku("Standard_NV6_v2", GPUs=1), build_sku("Standard_M8", "Location"),
                build_sku("Premium_LRS", resourceType="disks")]
    api.prices = [
        {"armSkuName": "Standard_D4ps_v5", "type": price_type, "retailPrice": price,
         "productName": f"Virtual Machines Dpsv5 Series{system}", "skuName": f"D4ps v5{market}"}
        for price_type, system, market, price in [
            ("Consumption", " Windows", "", 9), ("Consumption", " Windows", " Spot", 9),
            ("Consumption", "", " Low Priority", 9), ("Reservation", "", "", 900),
            ("Consumption", "", " Spot", 0.031), ("Consumption", "", "", 0.154)]]
    assert api.import_catalog(tmp_path) == {
        "Standard_D4ps_v5": "4,3584,,0,,arm64,0.154,0.031",
        "Standard_E4-2s_v5": "2,3584,,0,,x86_64,,",
        "Standard_NC4as_T4_v3": "4,3584,,1,t4,x86_64,,",
        "Standard_NV6_v2": "4,3584,,1,,x86_64,,"}
    machine_type, = driver.run_operation("spot_prices",
                                         ["Standard_D4ps_v5"]).assert_success().results
    assert machine_type["spot_price"] / machine_type["price"] == pytest.approx(0.031 / 0.154)


@pytest.mark.parametrize("body", [
    {}, {"location": 1}, {"location": "a", "hardwareProfile": {}}, {"location": "a", "name": "m"},
    {"location": "a", "properties": {"evictionPolicy": "Destroy"}}])
def test_sdk_models_reject_invalid_request(api, body):
    with pytest.raises(AssertionError):
        api.spec.compute.validate_value("VirtualMachine", body, is_request=True)
