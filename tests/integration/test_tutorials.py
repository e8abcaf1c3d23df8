"""The tutorials and the README's three uses, with the commands and the output that the pages show."""

import pytest

from tests.support.machine import ROOT, require_lab, require_program
from tests.support.tutorials import Reader, is_shown_by


def require_kubernetes():
    for name in ("etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager", "kubectl"):
        require_program(name)


# The README's heading, the tutorial, and what they need.
USES = [
    ("A real test node", "test-node.md", require_lab),
    ("A fleet of simulated nodes", "fleet.md", require_kubernetes),
    ("Choosing settings", "choosing-settings.md", lambda: None),
]
SECTIONS = {part.partition("\n")[0]: part for part in (ROOT / "README.md").read_text().split("\n## ")}
TUTORIALS = ROOT / "docs/tutorials"


def follow(text, folder):
    with Reader(folder) as reader:
        assert len(reader.follow(text)) == text.count("\n$ ") > 0


@pytest.mark.parametrize(("heading", "page", "require"), USES, ids=[use[1] for use in USES])
class TestEachUse:
    def test_in_the_readme(self, tmp_path, heading, page, require):
        require()
        assert f"(docs/tutorials/{page})" in SECTIONS[heading]
        follow(SECTIONS[heading], tmp_path)

    def test_in_its_tutorial(self, tmp_path, heading, page, require):
        require()
        follow((TUTORIALS / page).read_text(), tmp_path)


def test_no_tutorial_and_no_session_of_the_readme_is_left_out():
    assert {page.name for page in TUTORIALS.glob("*.md")} == {page for _, page, _ in USES}
    assert {name for name, text in SECTIONS.items() if "```console" in text} == {use[0] for use in USES}


@pytest.mark.parametrize("session", ["$ echo 2 pods\n3 pods\n", "$ echo more\n", "$ false\n"])
def test_other_output_or_a_failure_is_noticed(tmp_path, session):
    with pytest.raises(AssertionError, match=r"^\$ "):
        follow(f"```console\n{session}```\n", tmp_path)


def test_only_ages_addresses_and_what_is_left_out_may_differ():
    assert is_shown_by("web  4s  10.244.0.2\n...\n2s ago", "web 1m3s  10.244.0.3\nEnded\n9s ago\n")
    assert not is_shown_by("web  1/1   4s", "web  0/1   4s")
    assert not is_shown_by("75  0   0s   30 GiB", "75  0   9s   30 GiB")
