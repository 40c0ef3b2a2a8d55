"""The manual's commands run as written, and its links and paths exist."""

import re

import pytest

from support.guest import Machine
from support.paths import OBJ, TOP
from support.perf import parse_shares

PAGES = [TOP / "README.md", TOP / "CHANGELOG.md", *sorted((TOP / "docs").glob("*.md")),
         *sorted(TOP.glob("ports/*/README.md"))]


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_first_profile_commands_run(tmp_path):
    (tmp_path / "obj").mkdir()
    (tmp_path / "scripts").symlink_to(TOP / "scripts")
    for name in ("host", "x86_64"):
        (tmp_path / "obj" / name).symlink_to(OBJ / name)
    script = "".join(re.findall(r"```sh\n(.*?)```", (TOP / "docs/first-profile.md").read_text(),
                                re.S))
    output = Machine("x86_64", tmp_path).run_on_host(
        "bash", "-euo", "pipefail", "-c", script).stdout
    shares = parse_shares(output)
    assert abs(shares["slow"] - 75) < 3 and abs(shares["fast"] - 25) < 3
    assert "sink++" in output and "state stopped" in output and "spin_masked" in output
    assert "slow" in (tmp_path / "obj/first/flames.svg").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(TOP)))
def test_every_link_resolves(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in list_anchors(target), f"{path}#{anchor}"


def test_tests_cited_in_reliability_page_exist():
    promises = (TOP / "docs/reliability.md").read_text().split("\n## ")[1]
    paths = set(re.findall(r"`(\w+/[\w.]*)`", promises)) - {"tests/"}
    assert len(paths) > 10
    assert [path for path in paths if not (TOP / "tests" / path).exists()] == []
