"""Queries of /logs/ with a journalctl that misbehaves. The real one is in test_node_beside_kubelet.py."""

import asyncio
import os
from urllib.parse import quote

import psutil
import pytest

from nodeagent.host.children import Subprocesses
from nodeagent.host.linux import LinuxHost
from nodeagent.server import service_logs, system_logs
from nodeagent.server.service_logs import ServiceLogs
from nodeagent.server.system_logs import system_log_routes
from nodeagent.testing import web


@pytest.fixture
def ask(site, tmp_path, monkeypatch):
    monkeypatch.setattr(system_logs, "ROOT", str(tmp_path))
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    async def ask(query, script, children=Subprocesses):
        program = tmp_path / "journalctl"
        lists_units = 'case "$1" in --field=*) echo web.service; echo -f.service; exit;; esac'
        program.write_text(f"#!/bin/sh\n{lists_units}\necho $$ > {tmp_path}/pid\n{script}\n")
        program.chmod(0o755)
        host = LinuxHost()
        async with site.server(
            system_log_routes(host, True, ServiceLogs(host, children and children()).answer)
        ):
            return (await asyncio.to_thread(lambda: web.request(site.connect(None), f"/logs/?{query}"))).text

    ask.child_is_left = lambda: psutil.pid_exists(int((tmp_path / "pid").read_text()))
    return ask


async def test_a_callers_text_is_only_ever_a_value(ask):
    pattern = "--vacuum-size=1 $(id); 'a'"
    query = f"query=-f&pattern={quote(pattern)}&boot=-1&sinceTime={quote('1970-01-01T02:01:00+02:00')}"
    arguments = (await ask(query, 'printf "%s\\n" "$@"')).splitlines()
    assert arguments[3:] == ["--since=@60", "--boot=-1", f"--grep={pattern}", "--unit=-f"]
    assert "journal output not available" in await ask("query=web&pattern=%00", "")


@pytest.mark.parametrize(
    ("limit", "value", "script", "start", "end"),
    [
        ("MAX_ANSWER", 1 << 20, "exec yes", "y\n" * (1 << 19), "1 MiB"),
        ("QUERY_SECONDS", 0.5, "exec sleep 100", "", "0.5 s"),
    ],
    ids=["endless", "hung"],
)
async def test_a_child_is_killed_at_a_limit_and_the_answer_says_so(
    ask, monkeypatch, limit, value, script, start, end
):
    monkeypatch.setattr(service_logs, limit, value)
    note = f"\nerror: the answer was cut short after {end}; ask for less, as with tailLines\n"
    assert await ask("query=web", script) == start + note
    assert not ask.child_is_left()


async def test_without_a_journal_a_service_is_looked_for_among_the_files(ask, tmp_path):
    (tmp_path / "web.log").write_text("from the file\n")
    os.mkfifo(tmp_path / "pipe")
    text = await ask("query=web&query=pipe", "echo from the journal", children=None)
    assert text.startswith("from the file\n\nerror getting log for pipe: ")
