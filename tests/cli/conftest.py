import pytest

pytest.register_assert_rewrite("inputs")

from cli_workspace import CliWorkspace  # noqa: E402


@pytest.fixture
def workspace(tmp_path):
    return CliWorkspace(tmp_path)
