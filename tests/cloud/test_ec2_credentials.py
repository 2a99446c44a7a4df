"""Tests each source of AWS credentials. The fake API accepts only signatures that match
botocore's."""

import json
import time
from datetime import datetime, timezone

import pytest

from fake_cloud import FakeHttpServer
from fake_ec2_api import KEY, SECRET, FakeEc2Api
from harness import wait_until

NO_KEYS = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}
PROFILE = f"[hpc]\naws_access_key_id = {KEY}\naws_secret_access_key = {SECRET}\n"


@pytest.fixture
def api(auto_close):
    return auto_close(FakeEc2Api())


class FakeRoleService:
    """A fake metadata service that issues new role credentials on every request."""

    def __init__(self, api):
        self.api, self.issue_count, self.lifetime_s = api, 0, 3600
        self.server = FakeHttpServer(self.build_response)

    def build_response(self, request):
        if (request.command, request.path) == ("PUT", "/latest/api/token"):
            assert int(request.headers["X-aws-ec2-metadata-token-ttl-seconds"])
            return 200, "session"
        assert request.headers["X-aws-ec2-metadata-token"] == "session"
        role = request.path.removeprefix("/latest/meta-data/iam/security-credentials/")
        if not role:
            return 200, "controller"
        assert role == "controller"
        self.issue_count += 1
        key, secret, token = (f"{part}-{self.issue_count}" for part in ("ASIA", "secret", "token"))
        self.api.keys[key] = secret, token
        expiration = datetime.fromtimestamp(time.time() + self.lifetime_s, timezone.utc)
        return 200, {"AccessKeyId": key, "SecretAccessKey": secret, "Token": token,
                     "Expiration": f"{expiration:%Y-%m-%dT%H:%M:%SZ}"}


@pytest.fixture
def role(api, auto_close):
    role = FakeRoleService(api)
    auto_close(role.server)
    api.options |= {"credentials": "role", "metadata_endpoint": role.server.url}
    api.keys.clear()
    return role


@pytest.fixture
def open_profile_driver(open_driver, tmp_path):
    def open_driver_with_profile(content, name="credentials", mode=0o600):
        path = tmp_path / ".aws" / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode())
        path.chmod(mode)
        return open_driver(env=NO_KEYS | {"HOME": str(tmp_path)}, credentials="profile",
                           profile="hpc")

    return open_driver_with_profile


@pytest.fixture
def write_program(tmp_path):
    def write_script(line):
        path = tmp_path / "get keys"
        path.write_text(f"#!/bin/sh\n{line}\n")
        path.chmod(0o755)
        return f"'{path}'"

    return write_script


def test_ec2_signs_and_redacts_session_token(api, open_driver):
    driver = open_driver(env={"AWS_SESSION_TOKEN": "the-session-token"})
    result = driver.list_machines()
    assert result.error == "auth" and "could not validate" in result.message
    assert "the-session-token" not in result.message
    api.keys[KEY] = SECRET, "the-session-token"
    driver.list_machines().assert_success()


def test_ec2_login_skips_fallback_with_environment_source(api, open_driver):
    result = open_driver(env=NO_KEYS).list_machines()
    assert result.error == "auth" and "AWS_ACCESS_KEY_ID" in result.message
    assert not api.requests


def test_ec2_caches_role_credentials_until_rejected(api, role, driver):
    driver.create_machines().assert_success()
    driver.list_machines().assert_success()
    assert role.issue_count == 1
    api.keys.clear()
    driver.list_machines().assert_success()
    assert role.issue_count == 2


def test_ec2_renews_role_credentials_on_expiry(api, role, driver):
    role.lifetime_s = 1
    wait_until(lambda: driver.list_machines().assert_success() and role.issue_count > 1,
               "new credentials", 20)
    assert len(api.requests) == api.cloud.calls.total(), "expired credentials were sent"


def test_ec2_logs_in_once_for_concurrent_calls(role, driver):
    driver.run_operation("destroy", [f"i-{number}" for number in range(1000)]).assert_success()
    assert role.issue_count == 1


def test_ec2_bypasses_proxy_for_metadata_requests(role, open_driver, auto_close):
    paths = []
    proxy = auto_close(FakeHttpServer(lambda request: paths.append(request.path) or (400, "")))
    open_driver(env={"http_proxy": proxy.url}).list_machines()
    assert role.issue_count == 1
    assert not [path for path in paths if "latest" in path]


@pytest.mark.parametrize("content, name", [
    (PROFILE, "credentials"),
    ("\ufeff" + PROFILE.replace("\n", "\r\n"), "credentials"),
    (f"; mine\n[hpc]  # note\nAWS_ACCESS_KEY_ID={KEY}\n# aws_secret_access_key = old\n\n"
     f"AWS_Secret_Access_Key\t=\t{SECRET} \n[hpc2]\naws_access_key_id = other", "credentials"),
    (PROFILE.replace("[hpc]", "[profile hpc]\ns3 =\n  use_accelerate_endpoint = true"), "config"),
], ids=["clean", "windows", "irregular", "config"])
def test_profile_parser_accepts_format_variants(open_profile_driver, content, name):
    open_profile_driver(content, name).list_machines().assert_success()


@pytest.mark.parametrize("content, mode, expected_error", [
    (PROFILE, 0o644, "is world-readable"),
    (PROFILE.replace("hpc", "other"), 0o600, "profile hpc, in"),
    (PROFILE.replace("key = ", "key "), 0o600, "no access key with its secret"),
    (PROFILE + "role_arn = arn:aws:iam::1:role/r\n", 0o600, "export-credentials"),
])
def test_ec2_login_reports_cause_for_unusable_profile(
        open_profile_driver, content, mode, expected_error):
    result = open_profile_driver(content, mode=mode).list_machines()
    assert result.error == "auth" and expected_error in result.message
    assert SECRET not in result.message


def test_ec2_login_runs_credential_process_from_option_or_profile(
        open_driver, open_profile_driver, write_program):
    keys = json.dumps({"Version": 1, "AccessKeyId": KEY, "SecretAccessKey": SECRET})
    command = write_program(f"[ \"$1\" = '$HOME;' ] && echo '{keys}'") + " $HOME;"
    open_driver(env=NO_KEYS, credentials="process",
                credential_process=command).list_machines().assert_success()
    open_profile_driver(f"[profile hpc]\ncredential_process = {command}\n", "config",
                        0o644).list_machines().assert_success()


def test_ec2_login_reports_only_stderr_of_failed_credential_process(open_driver, write_program):
    command = write_program(f"echo {SECRET}; echo the vault is sealed >&2; exit 3")
    result = open_driver(credentials="process", credential_process=command).list_machines()
    assert result.error == "auth" and "the vault is sealed" in result.message
    assert SECRET not in result.message
