"""Tests specific to the OpenStack driver."""

import ssl
import subprocess
import threading

import jsonschema
import pytest

import specs
from driver import Driver
from fake_openstack_api import IMAGE, NETWORK, SECRET, FakeOpenStackApi, build_flavor

pytestmark = pytest.mark.xdist_group("openstack")

NO_APPLICATION_CREDENTIAL = {"OS_APPLICATION_CREDENTIAL_ID": "",
                             "OS_APPLICATION_CREDENTIAL_SECRET": ""}


@pytest.fixture
def api(auto_close):
    return auto_close(FakeOpenStackApi())


def test_openstack_create_sends_all_configured_options(api, open_driver):
    # Use the longest possible cluster name, because a Nova tag has at most 60 characters.
    cluster = "c" * 40 + "-trial"
    id, = open_driver(cluster).create_machines(
        token="t" * 32, boot_volume=True, disk=40 * 1024, disk_type="ssd", key_name="ops",
        security_groups=["slurm", "ssh"], server_group=IMAGE,
        tags={"team": "R&D"}).assert_success().ids
    server = api.create_bodies[id]["server"]
    assert api.create_bodies[id]["os:scheduler_hints"] == {"group": IMAGE}
    assert server["block_device_mapping_v2"] == [{
        "boot_index": 0, "source_type": "image", "uuid": IMAGE, "destination_type": "volume",
        "volume_size": 40, "volume_type": "ssd", "delete_on_termination": True}]
    assert (server["networks"], server["security_groups"]) == (
        [{"uuid": NETWORK}], [{"name": "slurm"}, {"name": "ssh"}])
    assert (server["flavorRef"], server["key_name"], server["availability_zone"]) == ("7", "ops",
                                                                                      "east")
    assert server["metadata"]["team"] == "R&D" and "imageRef" not in server


def test_openstack_create_reports_error_for_unknown_flavor(driver):
    result = driver.create_machines(offer={"type": "m9.huge"})
    assert result.error == "config" and "no flavor called m9.huge" in result.message


def test_openstack_create_deletes_duplicate_of_in_flight_create(api, open_driver):
    api.set_faults(lost_replies=2)
    assert open_driver().create_machines(2).error == "unknown"
    first_ids = api.get_live_ids()
    api.in_flight_ids = {min(first_ids)}
    assert open_driver().create_machines(2).assert_success().ids == api.get_live_ids() == first_ids
    assert api.cloud.calls["delete_server"] == 1


def test_openstack_create_keeps_duplicate_listed_by_helper(api, open_driver):
    api.set_faults(lost_replies=2)
    assert open_driver().create_machines(2).error == "unknown"
    api.in_flight_ids = {min(api.get_live_ids())}
    build_response, listed = api.build_response, threading.Condition(api.server.lock)

    def delay_create_until_listed(request):
        if request.path.endswith("/servers"):
            assert listed.wait_for(lambda: api.count_listings() > 1, 30)
        listed.notify_all()
        return build_response(request)

    api.build_response = delay_create_until_listed
    result = open_driver().create_machines(2, keep_listing=True)
    assert result.assert_success().ids == api.get_live_ids()
    assert len(api.get_live_ids()) == 3


def test_openstack_list_fails_when_cell_is_unreachable(api, driver):
    created_ids = driver.create_machines(2).assert_success().ids
    assert driver.list_machines().ids == created_ids
    api.unreachable_ids = {min(created_ids)}
    assert driver.list_machines().error == driver.list_machines().error == "unknown"
    api.unreachable_ids = set()
    api.cloud.set_state([min(created_ids)], "gone")
    assert driver.list_machines().assert_success().ids == {max(created_ids)}


@pytest.mark.parametrize("variables, user, project", [
    ({"OS_USERNAME": "ops", "OS_USER_DOMAIN_NAME": "Lab", "OS_PROJECT_ID": "p1"},
     {"name": "ops", "domain": {"name": "Lab"}}, {"id": "p1"}),
    ({"OS_USER_ID": "u1", "OS_PROJECT_NAME": "hpc"},
     {"id": "u1"}, {"name": "hpc", "domain": {"id": "default"}})])
def test_openstack_login_sends_password_from_environment(
        api, open_driver, variables, user, project):
    open_driver(env=NO_APPLICATION_CREDENTIAL | {"OS_PASSWORD": SECRET} |
                variables).list_machines().assert_success()
    login, = api.logins
    assert login["identity"]["password"]["user"] == user | {"password": SECRET}
    assert login["scope"] == {"project": project}


@pytest.mark.parametrize("variables, expected_error", [
    ({"OS_AUTH_URL": ""}, "no auth_url"),
    (NO_APPLICATION_CREDENTIAL, "no application_credential_secret or password"),
    (NO_APPLICATION_CREDENTIAL | {"OS_PASSWORD": "leaked", "OS_USERNAME": "ops"}, "no project_id"),
    ({"OS_APPLICATION_CREDENTIAL_SECRET": "leaked"}, "requires authentication"),
    ({"OS_REGION_NAME": "three"}, "no public compute endpoint in three"),
    ({}, "several regions")])
def test_openstack_login_reports_cause_on_failure(api, open_driver, variables, expected_error):
    api.regions = ["one", "two"]
    result = open_driver(env=variables).list_machines()
    assert result.error == "auth"
    assert expected_error in result.message
    assert "leaked" not in result.message


def test_openstack_login_reads_clouds_yaml_secure_yaml_and_custom_ca(auto_close, tmp_path):
    certificate, clouds, secure = (tmp_path / name
                                   for name in ("ca.pem", "clouds.yaml", "secure.yaml"))
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test",
                    "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", tmp_path / "key.pem",
                    "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, tmp_path / "key.pem")
    api = auto_close(FakeOpenStackApi(tls=tls))
    api.regions = ["one", "two"]
    clouds.write_text(f"""\ufeff# From the dashboard.
clouds:
  other: {{auth: {{auth_url: "http://127.0.0.1:1"}}}}
  lab:
    auth:
      auth_url: {api.server.url}/identity/v3/
      application_credential_id: from-the-file
    region_name: two
    interface: internal
    cacert: {certificate}
""", newline="\r\n")
    secure.touch(0o600)

    def list_machines_with_config(secret=f"'{SECRET}'", cloud="lab"):
        secure.write_text(f"clouds:\n  lab:\n    auth: {{application_credential_secret: {secret}}}")
        return auto_close(Driver(api, cloud=cloud, clouds_file=str(clouds))).list_machines()

    list_machines_with_config().assert_success()
    assert api.logins[0]["identity"]["application_credential"]["id"] == "from-the-file"
    assert api.endpoint == "two/internal"
    assert "clouds.yaml has no cloud called lap" in list_machines_with_config(cloud="lap").message
    assert list_machines_with_config("*leaked").message.endswith("secure.yaml:3: not valid YAML")
    secure.chmod(0o644)
    assert "chmod" in list_machines_with_config().message


def test_catalog_lists_flavors_without_prices(api, tmp_path):
    api.flavors += [
        build_flavor("8", "g1", disk=0, **{"pci_passthrough:alias": "mlx5:1,a100:4"}),
        build_flavor("9", "v1", **{"resources:VGPU": "1"}),
        build_flavor("10", "ib", **{"pci_passthrough:alias": "mlx5:1"})]
    assert api.import_catalog(tmp_path) == {
        "m1.large": "2,8192,20480,0,,,,", "ib": "2,8192,20480,0,,,,",
        "g1": "2,8192,,4,a100,,,", "v1": "2,8192,20480,1,,,,"}


@pytest.mark.parametrize("invalid_fields",
                         [{"tags": ["x" * 61]}, {"labels": {}}, {"networks": NETWORK}])
def test_nova_schema_rejects_invalid_request(api, invalid_fields):
    server = {"name": "a", "flavorRef": "7", "networks": [{"uuid": NETWORK}]}
    specs.check_schema(api.spec.requests.create_v267, {"server": server})
    with pytest.raises(jsonschema.ValidationError):
        specs.check_schema(api.spec.requests.create_v267, {"server": server | invalid_fields})
