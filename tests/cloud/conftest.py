"""Fixtures for the tests that call a driver directly. Each module defines its own `api` fixture."""

import contextlib
import subprocess

import pytest

pytest.register_assert_rewrite("driver", "specs", "fake_cloud", "fake_ec2_api", "fake_exec_api",
                               "fake_rest_api", "fake_gce_api", "fake_azure_api",
                               "fake_openstack_api")

from driver import Driver  # noqa: E402
from harness import NODEMGR  # noqa: E402
from machine_booter import enter_sandbox_network  # noqa: E402


@pytest.fixture
def auto_close():
    """Yields a function that returns its argument and closes that argument after the test."""
    with contextlib.ExitStack() as stack:
        yield lambda resource: stack.enter_context(contextlib.closing(resource))


@pytest.fixture
def open_driver(api, auto_close):
    return lambda *arguments, **overrides: auto_close(Driver(api, *arguments, **overrides))


@pytest.fixture
def driver(open_driver):
    return open_driver()


@pytest.fixture
def run_sizes_command(tmp_path):
    """Returns a function that writes `conf` to nodemgr.conf and `sizes` to sizes.yaml, and runs
    `nodemgr sizes`."""
    def run_sizes_command_with_files(conf, sizes):
        (tmp_path / "nodemgr.conf").write_text(conf)
        (tmp_path / "sizes.yaml").write_text(sizes)
        return subprocess.run([NODEMGR, "sizes", "--config", tmp_path / "nodemgr.conf"], text=True,
                              capture_output=True, timeout=60)

    return run_sizes_command_with_files


@pytest.fixture
def start_networked_sandbox(start_sandbox):
    """Yields a factory that starts a sandbox and moves the test into its network namespace. The
    factory returns the sandbox and a function that registers a server for closing."""
    with contextlib.ExitStack() as stack:
        def create_sandbox(sizes, settings=None, **options):
            sandbox = start_sandbox(sizes, {"cluster": "ours"} | (settings or {}), **options)
            stack.enter_context(enter_sandbox_network(sandbox))
            return sandbox, lambda server: stack.enter_context(contextlib.closing(server))

        yield create_sandbox
