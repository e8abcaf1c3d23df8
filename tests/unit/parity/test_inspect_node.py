from types import SimpleNamespace

import pytest

from tests.support.parity.inspect_node import files, usage
from tests.support.parity.inspect_node.runtime import Instance, RuntimePod
from tests.support.parity.inspect_node.scrub import Scrubber

MIB = 1 << 20


def test_a_tree_shows_modes_contents_and_links_and_follows_none(tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder" / "file").write_text("text")
    (tmp_path / "folder" / "file").chmod(0o440)
    (tmp_path / "link").symlink_to("folder")
    found = files.tree(tmp_path, ".")
    assert list(found) == [".", "./folder", "./folder/file", "./link"]
    assert found["./folder/file"].split()[::2] == ["-r--r-----", "text"]
    assert found["./link"].endswith(" -> folder")


def test_only_what_must_differ_between_labs_is_scrubbed():
    side = SimpleNamespace(lab=SimpleNamespace(folder=SimpleNamespace(name="lab-x1")), cluster=None)
    running = RuntimePod([Instance("a" * 64, "", 0, True, {}, ("10.244.0.2",))])
    kept = [f"sha256:{'b' * 64}", "10.250.0.2", "0750"]
    seen = {"/pods/1234-abcd/kube-api-access-x7k2p": ["a" * 64, "10.244.0.2", "10.244.0.23", *kept]}
    assert Scrubber(side).of_pod(seen, {"metadata": {"uid": "1234-abcd"}}, running) == {
        "/pods/<uid>/kube-api-access": ["<sandbox 0>", "<its address>", "<an address that it had>", *kept]
    }


@pytest.mark.parametrize(
    ("name", "value", "is_right"),
    [
        ("workingSetBytes", 61 * MIB, True),
        ("workingSetBytes", 100 * MIB, False),
        ("usageCoreNanoSeconds", 5 * 10**9, True),
        ("usageCoreNanoSeconds", 5 * 10**6, False),
    ],
)
def test_a_figure_is_judged_by_the_kernels_counters(tmp_path, name, value, is_right):
    counters = {
        "cpuacct/pod/cpuacct.usage": 5 * 10**9,
        "memory/pod/memory.usage_in_bytes": 100 * MIB,
        "memory/pod/memory.stat": f"total_rss 1\ntotal_inactive_file {40 * MIB}",
    }
    for path, content in counters.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(f"{content}\n")
    bounds = usage.Bounds(SimpleNamespace(path=lambda inside: tmp_path), "/pod")
    assert (bounds.judge(name, value) == usage.RIGHT) == is_right
