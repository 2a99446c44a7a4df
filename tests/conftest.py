"""Fixtures for the suites that run real Slurm in a sandbox."""

import pytest

pytest.register_assert_rewrite("harness")

from harness import Sandbox  # noqa: E402

open_sandboxes = []


def yield_sandbox_factory():
    sandboxes = []

    def create_sandbox(*arguments, **options):
        sandboxes.append(Sandbox(*arguments, **options))
        open_sandboxes.append(sandboxes[-1])
        return sandboxes[-1]

    yield create_sandbox
    for sandbox in sandboxes:
        open_sandboxes.remove(sandbox)
        sandbox.close()


# Each fixture yields a factory that accepts the arguments of Sandbox.
start_sandbox = pytest.fixture(yield_sandbox_factory, name="start_sandbox")
start_module_sandbox = pytest.fixture(yield_sandbox_factory, name="start_module_sandbox",
                                      scope="module")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.failed:
        for sandbox in open_sandboxes:
            if sandbox.process.poll() is None:
                report.sections += sandbox.collect_diagnostics().items()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keeps the tests that share a module's sandbox on one xdist worker, in source order."""
    for item in items:
        if "start_module_sandbox" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group(item.module.__name__))
