"""/logs/, on real files. The expected answers are those that kubelet 1.34 gave."""

import asyncio
import email
import os

import pytest

from nodeagent.host.linux import LinuxHost
from nodeagent.server import system_logs
from nodeagent.server.system_logs import system_log_routes
from nodeagent.testing import web


@pytest.fixture
async def get(site, tmp_path, monkeypatch):
    root = tmp_path / "log"
    (root / "t").mkdir(parents=True)
    (root / "t" / "x.log").write_text("0123456789\n")
    (tmp_path / "outside").write_text("out")
    monkeypatch.setattr(system_logs, "ROOT", str(root))

    async def ask(path, method="GET", port=None, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return await asyncio.to_thread(lambda: web.request(site.connect(port), path, method, None, headers))

    ask.root = root
    async with site.server(system_log_routes(LinuxHost(), is_enabled=True)):
        yield ask


async def test_a_listing_keeps_names_as_text_and_its_links_lead_to_the_files(get):
    (get.root / "a b&<c>?#é:'\".log").write_text("odd")
    (get.root / "link").symlink_to("t")
    link = "./a%20b&%3Cc%3E%3F%23%C3%A9:%27%22.log"
    assert (await get("/logs/")).text == (
        '<!doctype html>\n<meta name="viewport" content="width=device-width">\n<pre>\n'
        f'<a href="{link}">a b&amp;&lt;c&gt;?#é:&#39;&#34;.log</a>\n'
        '<a href="link">link</a>\n<a href="t/">t/</a>\n</pre>\n'
    )
    assert (await get(f"/logs/{link[2:]}")).text == "odd"
    for path, target in (("/logs", "/logs/"), ("/logs/t", "t/"), ("/logs/t/x.log/", "../x.log")):
        answer = await get(path)
        assert (answer.status, answer.headers["Location"]) == (301, target)


async def test_only_a_link_leads_out_of_the_folder(get, site):
    for path in ("../outside", "%2e%2e/outside", "t/..%2f..%2foutside", f"/{site.folder}/outside", "t/a%00"):
        assert (await get(f"/logs/{path}")).status == 404
    (get.root / "out").symlink_to(site.folder / "outside")
    assert (await get("/logs/out")).text == "out"


@pytest.mark.parametrize(
    ("asked", "status", "body", "described"),
    [
        ("bytes=2-4", 206, "234", "bytes 2-4/11"),
        ("bytes=-3", 206, "89\n", "bytes 8-10/11"),
        ("bytes=9-99, 50-", 206, "9\n", "bytes 9-10/11"),
        ("bytes=0-,0-", 200, "0123456789\n", None),
        ("bytes=50-", 416, "invalid range: failed to overlap\n", "bytes */11"),
        ("bytes=4-2", 416, "invalid range\n", None),
        ("bytes=x", 416, "invalid range\n", None),
    ],
)
async def test_ranges(get, asked, status, body, described):
    answer = await get("/logs/t/x.log", Range=asked)
    assert (answer.status, answer.text, answer.headers["Content-Range"]) == (status, body, described)


async def test_several_ranges_and_conditions(get):
    answer = await get("/logs/t/x.log", Range="bytes=0-1,4-5")
    parts = email.message_from_string(f"Content-Type: {answer.headers['Content-Type']}\n\n{answer.text}")
    found = [(part["Content-Range"], part.get_payload()) for part in parts.get_payload()]
    assert found == [("bytes 0-1/11", "01"), ("bytes 4-5/11", "45")]
    modified = answer.headers["Last-Modified"]
    assert (await get("/logs/t/x.log", If_Modified_Since=modified)).status == 304
    assert (await get("/logs/t/x.log", Range="bytes=2-", If_Range=modified)).status == 206
    os.utime(get.root / "t" / "x.log", (2**31, 2**31))
    assert (
        await get("/logs/t/x.log", Range="bytes=2-", If_Range=modified, If_Modified_Since=modified)
    ).status == 200


async def test_a_file_is_never_a_page_and_a_pipe_is_never_waited_for(get):
    (get.root / "index.html").write_text("<script>")
    (get.root / "large").write_bytes(content := b"\0" + os.urandom(300_000))
    os.mkfifo(get.root / "pipe")
    assert (await get("/logs/index.html")).headers["Content-Type"] == "text/plain; charset=utf-8"
    large = await get("/logs/large")
    assert (large.headers["Content-Type"], large.body) == ("application/octet-stream", content)
    assert (await get("/logs/pipe")).status == 500


async def test_it_is_closed_to_other_methods_and_to_callers_without_a_name(get, site):
    assert [(await get("/logs/", method)).status for method in ("HEAD", "POST")] == [405, 405]
    assert [(await get("/logs/", port=port)).status for port in (site.port, site.read_only_port)] == [
        403,
        405,
    ]


async def test_the_setting_turns_it_off(site):
    async with site.server(system_log_routes(LinuxHost(), is_enabled=False)):
        assert await site.status("/logs/") == 405
