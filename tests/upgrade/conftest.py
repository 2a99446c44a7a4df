"""Provides the installation that the upgrade test starts from."""

import os
import subprocess
from pathlib import Path

import pytest

from harness import SOURCE

DEFAULT_OLD_REVISION = "671099e"


def build_revision(revision):
    """Builds git `revision` under build/upgrade with its own build script, and returns the
    installation prefix. A later call for the same commit reuses the build."""
    commit = subprocess.check_output(["git", "rev-parse", "--verify", f"{revision}^{{commit}}"],
                                     cwd=SOURCE, text=True).strip()
    source_directory = SOURCE / "build/upgrade" / commit
    source_directory.mkdir(parents=True, exist_ok=True)
    archive = subprocess.check_output(["git", "archive", commit], cwd=SOURCE)
    subprocess.run(["tar", "--extract"], input=archive, cwd=source_directory, check=True)
    subprocess.run([source_directory / ".ci/build"], check=True)
    return source_directory / "build/prefix"


@pytest.fixture(scope="session")
def old_prefix():
    """Returns the old version's installation prefix: $NODEMGR_OLD_PREFIX if set, otherwise that of
    a build of $NODEMGR_OLD_REVISION (default: DEFAULT_OLD_REVISION)."""
    if prefix := os.environ.get("NODEMGR_OLD_PREFIX"):
        return Path(prefix).resolve()
    return build_revision(os.environ.get("NODEMGR_OLD_REVISION", DEFAULT_OLD_REVISION))
