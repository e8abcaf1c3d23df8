"""What the real and the simulated child processes must both do, and what only the real ones can."""

import asyncio

import pytest

from nodeagent.host import children
from nodeagent.host.children import ChildFailed, Subprocesses
from nodeagent.sim import children as simulated_children
from nodeagent.sim.children import SimChildProcesses


@pytest.fixture(params=["real", "simulated"])
def seam(request, tmp_path):
    """With the program sh, and a script that gives back its argument and its input."""
    (tmp_path / "echo.py").write_text("import sys; sys.stdout.write(sys.argv[1] + sys.stdin.read())")
    if request.param == "real":
        return Subprocesses()

    async def echo(arguments, stdin, _):
        return arguments[0].encode() + stdin

    async def shell(arguments, _, variables):
        await asyncio.sleep(100 if "sleep" in arguments[1] else 0)
        return variables["WORD"].encode()

    made = SimChildProcesses()
    made.installed |= {"echo.py": echo, "sh": shell}
    return made


async def test_a_child_gets_its_arguments_input_and_variables(seam, tmp_path):
    assert await seam.run_script(str(tmp_path / "echo.py"), "a", stdin=b"b") == b"ab"
    assert await seam.run_program(["/bin/sh", "-c", "printf $WORD"], {"WORD": "c"}) == b"c"


async def test_a_child_that_is_missing_or_hangs_fails(seam, tmp_path, monkeypatch):
    with pytest.raises(ChildFailed, match=r"cannot run .*: No such file"):
        await seam.run_program([str(tmp_path / "missing")], {})
    for module in (children, simulated_children):
        monkeypatch.setattr(module, "CHILD_SECONDS", 0.01)
    with pytest.raises(ChildFailed, match="/bin/sh did not end within"):
        await seam.run_program(["/bin/sh", "-c", "sleep 100"], {})


async def test_only_our_own_script_is_quoted(tmp_path):
    (tmp_path / "fail.py").write_text("raise SystemExit('first\\nlast')")
    with pytest.raises(ChildFailed, match=r"^last$"):
        await Subprocesses().run_script(str(tmp_path / "fail.py"))
    with pytest.raises(ChildFailed, match=r"^sh exited with status 3$"):
        await Subprocesses().run_program(["sh", "-c", "echo secret >&2; exit 3"], {})


@pytest.mark.parametrize("turns", [1, 2, 3, 50])  # of the event loop; the first few are within the spawn
async def test_a_script_that_is_cancelled_may_finish_its_files(tmp_path, turns, monkeypatch):
    monkeypatch.setattr(children, "_SECONDS_TO_FINISH", 60)
    script, gate, done = (tmp_path / name for name in ("slow.py", "gate", "done"))
    script.write_text(
        "import os, sys\nwhile not os.path.exists(sys.argv[1]): os.sched_yield()\nopen(sys.argv[2], 'w')"
    )
    running = asyncio.create_task(Subprocesses().run_script(*map(str, (script, gate, done))))
    for _ in range(turns):
        await asyncio.sleep(0)
    running.cancel()
    asyncio.get_running_loop().call_soon(gate.touch)
    with pytest.raises(asyncio.CancelledError):
        await running
    assert done.exists()


async def test_a_plugin_gets_its_request_and_its_complaints_go_nowhere(capfd):
    script = "cat; printf $WORD; echo secret >&2"
    assert await Subprocesses().run_plugin(["sh", "-c", script], {"WORD": "b"}, b"a") == b"ab"
    with pytest.raises(ChildFailed, match=r"^sh exited with status 3$"):
        await Subprocesses().run_plugin(["sh", "-c", "echo secret >&2; exit 3"], {}, b"unread" * 100_000)
    assert "secret" not in capfd.readouterr().err


async def test_a_plugin_that_prints_without_end_is_stopped():
    with pytest.raises(ChildFailed, match="more than 1 MiB"):
        await Subprocesses().run_plugin(["yes"], {}, b"")
