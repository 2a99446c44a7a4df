"""Tests the systemd unit, man pages, bash completion and package versions.

tests/install tests the installed files on a booted system.
"""

import re
import subprocess

import pytest
from harness import NODEMGR, PREFIX, SOURCE

STATUS = PREFIX / "bin/nodemgr-status"


def get_output(*argv):
    return subprocess.check_output(argv, text=True, stderr=subprocess.STDOUT, timeout=60)


def read_man_page(name):
    return (PREFIX / f"share/man/man{name[-1]}/{name}").read_text().replace("\\-", "-")


def test_systemd_unit_passes_systemd_analyze_verify():
    unit = PREFIX / "lib/systemd/system/nodemgr-helper.service"
    assert "nodemgr" not in get_output("systemd-analyze", "verify", "--man=no", unit)


def test_man_pages_list_every_command_and_status_option():
    commands = re.findall(r"(?m)^  ([a-z-]+) ", get_output(NODEMGR, "--help"))
    options = set(re.findall(r" (--[a-z]+)", get_output(STATUS, "--help"))) - {"--help"}
    assert "setup" in commands and "--cost" in options
    assert [name for name in commands if f"\\fB{name}\\fR" not in read_man_page("nodemgr.1")] == []
    assert [name for name in options if name not in read_man_page("nodemgr-status.1")] == []


def test_nodemgr_accepts_man_page_examples(workspace):
    _, conf, _, sizes, _ = (SOURCE / "docs/man/nodemgr.conf.5.scd").read_text().split("```")
    workspace.write_file("nodemgr.conf", conf)
    workspace.write_file("sizes.yaml", sizes)
    assert workspace.get_json_output("check")["ok"]


@pytest.mark.parametrize("line, expected", [
    ("nodemgr s", "sandbox setup simulate sizes"),
    ("nodemgr wind-down --n", "--no-wait"),
    ("nodemgr reprice sm", "small"),
    ("nodemgr grant --a", "--account"),
    ("nodemgr setup e", "ec2 exec"),
    ("nodemgr doctor --launch sm", "small"),
    ("nodemgr-status --w", "--waiting --watch"),
    ("nodemgr-status --cost --by a", "account"),
    ("nodemgr plan --queue ", ""),
])
def test_bash_completion_lists_expected_candidates(workspace, line, expected):
    workspace.write_file("nodemgr.conf", "providers = { local = {}; };")
    workspace.write_file("sizes.yaml", "sizes: [{name: small, cpus: 2, memory: 8GB, price: 0.1}]")
    script = f"""cd {workspace.path}; export NODEMGR_CONF=nodemgr.conf NODEMGR_SOCKET=no.sock
        PATH={PREFIX}/bin:$PATH COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        . {PREFIX}/share/bash-completion/completions/"$1"
        _nodemgr "$1" "${{@: -1}}" "${{@: -2:1}}"
        echo "${{COMPREPLY[@]}}" """
    completions = get_output("bash", "-c", script, "bash", *line.split(" "))
    assert sorted(completions.split()) == expected.split()


def test_package_versions_match_program_version():
    version = get_output(NODEMGR, "--version").split()[1]
    assert (SOURCE / "debian/changelog").read_text().startswith(f"nodemgr ({version})")
    assert re.search(r"Version: +(\S+)", (SOURCE / "conf/nodemgr.spec").read_text())[1] == version
    assert f"## {version}" in (SOURCE / "CHANGELOG.md").read_text()


def test_readme_links_to_every_page_without_broken_links():
    pages = sorted((SOURCE / "docs").glob("*.md"))
    readme = SOURCE / "README.md"
    assert [page.name for page in pages if f"(docs/{page.name})" not in readme.read_text()] == []
    for page in [readme, *pages]:
        for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
                anchors = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in headings]
                assert anchor in anchors, f"{page.name} links to {path}#{anchor}"
