"""The commands that ask, against the real routes on a simulated node."""

import asyncio
import json
import re
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from nodeagent.cli import ask, printing
from nodeagent.cli.main import COMMANDS, main
from nodeagent.config import places
from nodeagent.config.settings import ServerSettings
from nodeagent.model.causes import ProbeTryFailed
from nodeagent.model.event import NODE, Subject
from nodeagent.model.problem import Problem
from nodeagent.server import api, top
from nodeagent.server.server import Server
from nodeagent.sim.programs import Behaviour
from nodeagent.testing import web
from tests.support.asking import AskedNode
from tests.support.cri_pods import CriPod
from tests.support.pods import container
from tests.support.sim import MIB, World, simulated, until
from tests.support.sim_agent import MANIFESTS, is_finished

SOCKET_ONLY = ServerSettings(enabled=False, healthz_port=0)
DROP_IN = (
    "evictionHard: {imagefs.available: 15%, memory.available: 100Mi}",
    "nodeagent: {allowPressureOverrides: true}",
)
OUTPUT = ("first", "a\tb \x1b[2J\x9b", "last")


@pytest.fixture
def run_dir(monkeypatch):
    """Every place where an agent is looked for lies under this folder, whose path is short."""
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.delenv("NODEAGENT_SOCKET", raising=False)
        monkeypatch.setattr(places, "ROOT_DIR", f"{folder}/root")
        monkeypatch.setattr(places, "OBSERVER_STATE_DIR", f"{folder}/observer")
        monkeypatch.setattr(places, "user_run_dir", lambda: folder)
        yield Path(folder)


@pytest.fixture
async def node(run_dir):
    world = World()
    node = AskedNode(world, run_dir, *DROP_IN)
    await CriPod(node.runtime, "guest").start()
    node.runtime.behave(Behaviour(output=OUTPUT), container="main")
    node.add("web", containers=[container(), container("helper", misspelt=1)])
    node.add("big", containers=[container(resources={"requests": {"cpu": "999"}})])
    world.files.put(f"{MANIFESTS}/bad.yaml", "apiVersion: apps/v1\nkind: Deployment\n")
    await node.start()
    await node.until("web")
    await node.until("big", is_finished)
    routes = node.built.routes(node.config, lambda: [Problem("swap is on")])
    async with Server(SOCKET_ONLY, str(run_dir / "simulated.sock"), routes):
        yield node
    await world.close()


@pytest.fixture
def cli(capsys):
    async def run(*argv, status=0):
        assert await asyncio.to_thread(main, argv) == status
        return capsys.readouterr()

    return run


async def test_status_shows_the_node_on_one_screen(node, cli):
    out, err = await cli("status")
    for fact in ("simulated 1.0.0", "v2, cgroupfs", "ListPodSandboxStats", "single.", "nodefs", "1 foreign"):
        assert fact in out
    assert err == "warning: swap is on\n"
    answer = json.loads((await cli("status", "-o", "json")).out)
    assert answer["pods"] == {"total": 2, "ready": 1, "byPhase": {"Failed": 1, "Running": 1}, "foreign": 1}
    assert len(out.splitlines()) <= 24


async def test_status_sets_each_disk_against_its_marks(node, cli):
    calm = (await cli("status")).out
    assert "no pressure" in calm
    assert "none (standalone)" in calm
    await node.impose("imagefs.available=8Gi")
    out = (await cli("status")).out
    disk = " ".join(out[out.index("\nimagefs") : out.index("\ncontainerfs")].split())
    for fact in ("92%", "85% to 80%", "15% (met)"):
        assert fact in disk
    assert "DiskPressure: imagefs.available" in out
    assert "imagefs.available=8Gi" in out


async def test_status_answers_while_the_runtime_is_down_and_images_says_why_it_cannot(node, cli):
    node.runtime.stop()
    out = (await cli("status")).out
    assert "not answering: cannot reach" in out and "when the runtime last answered" in out
    assert "cannot list images: cannot reach" in (await cli("images", status=1)).err


async def test_pods_lists_ours_foreign_ones_and_rejected_files(node, cli):
    out, err = await cli("pods")
    rows = [line.split() for line in out.splitlines()]
    assert rows[1][:4] == ["default", "big-node", "0/1", "OutOfcpu"]
    assert rows[2][:5] == ["default", "guest", "-", "Running", "(foreign)"]
    assert "Lower the request" in out
    assert "nodeagent why big-node" in out
    assert f"{MANIFESTS}/bad.yaml:2: kind" in out
    assert "spec.containers[1].misspelt" in err


async def test_events_can_be_narrowed(node, cli):
    journal = node.core.journal
    journal.warning(NODE, "Trouble", "one")
    journal.normal(Subject("Pod", "shop", "default"), "Started", "two")
    journal.warning(Subject("Pod", "shop", "default"), "BackOff", "three")

    async def messages(*options):
        return [
            event["message"]
            for event in json.loads((await cli("events", "-o", "json", *options)).out)["events"]
        ]

    assert (await messages())[-3:] == ["one", "two", "three"]
    assert await messages("shop") == ["two", "three"]
    assert await messages("shop", "--warnings") == ["three"]


async def test_an_events_cause_shows_only_as_its_message(node, cli):
    node.core.journal.warning(NODE, "Unhealthy", ProbeTryFailed("no \udc80" * 500, "Liveness"))
    event = json.loads((await cli("events", "-o", "json")).out)["events"][-1]
    assert event["message"].startswith("Liveness probe failed: no") and "cause" not in event
    assert event["message"] == str(node.core.journal.events()[-1].cause)


async def test_followed_events_have_no_gap_and_no_repeat(node, run_dir):
    journal = node.core.journal
    command = (
        sys.executable,
        "-m",
        "nodeagent",
        "events",
        "-f",
        "-o",
        "json",
        "--socket",
        run_dir / "simulated.sock",
    )
    follower = await asyncio.create_subprocess_exec(*command, stdout=subprocess.PIPE)
    seen = []

    async def read():
        async for line in follower.stdout:
            seen.append(json.loads(line))

    def ticks():
        return [int(event["message"]) for event in seen if event["reason"] == "Tick"]

    reading, sent = asyncio.create_task(read()), 0
    try:
        while not seen:  # so that some fall before it connects, and some after
            journal.normal(NODE, "Tick", str(sent))
            sent += 1
            await asyncio.sleep(0.05)
        for number in range(sent, sent + 2500):  # more than the journal holds
            journal.normal(NODE, "Tick", str(number))
        journal.warning(NODE, "Unhealthy", ProbeTryFailed("no", "Liveness"))
        await until(lambda: seen[-1]["reason"] == "Unhealthy")
    finally:
        follower.terminate()
        await asyncio.gather(reading, follower.wait())
    assert ticks() == list(range(sent + 2500))
    assert seen[-1]["message"] == "Liveness probe failed: no" and "cause" not in seen[-1]


async def test_a_follower_that_falls_behind_is_told_so_and_misses_nothing_silently(node, cli, monkeypatch):
    monkeypatch.setattr(api, "MAX_UNSENT", 50)
    following = asyncio.create_task(cli("events", "-f", status=1))
    while not following.done():
        for _ in range(60):
            node.core.journal.normal(NODE, "Tick", "again")
        await asyncio.wait([following], timeout=0.05)
    assert "the answer broke off" in following.result().err


async def test_top_sorts_its_rows(node, cli, monkeypatch):
    monkeypatch.setattr(top, "WINDOW_SECONDS", 0)
    node.runtime.behave(Behaviour(memory=90 * MIB), container="helper")

    async def containers(order):
        out = (await cli("top", "--containers", "--sort", order)).out
        return [line.split()[1:3] for line in out.splitlines()[3:]]

    assert (await containers("memory"))[0] == ["web-node", "helper"]
    assert (await containers("name"))[0][0] == "guest"


async def test_status_names_the_worst_pods_that_are_not_ready_and_counts_the_rest(node, cli):
    assert re.search(r"NOT READY .*\ndefault/big-node +Refused +The node refused", (await cli("status")).out)
    for number in range(11):
        node.add(f"lost-{number}", containers=[container(image="absent:1", imagePullPolicy="Never")])
    await until(lambda: len(node.messages("ErrImageNeverPull")) == 11)
    answer = json.loads((await cli("status", "-o", "json")).out)
    assert ([pod["cause"] for pod in answer["notReady"]], answer["notReadyCount"]) == (
        ["ImageMissing"] * 10,
        12,
    )
    assert "and 2 more" in (await cli("status")).out


async def test_why_without_a_name_lists_what_is_wrong_with_the_node(node, cli):
    out = (await cli("why")).out
    assert out.startswith("Node node: ManifestRejected\n")
    heads = re.findall(r"^(?:Error|Warning) \w+", out, re.MULTILINE)
    assert heads == ["Error ManifestRejected", "Error PodsInTrouble", "Warning ConfigWarning"]
    assert "swap is on" in out and "default/big-node (Refused)" in out
    assert "name must be" in (await cli("why", "", status=1)).err


async def test_retry_says_what_it_ended_or_why_there_is_nothing(node, cli):
    assert "default/big-node: ended the wait" in (await cli("retry", "big.json")).out
    assert "no back-off to end.\nThe pod is running and ready." in (await cli("retry", "web")).out
    assert json.loads((await cli("retry", "web", "-o", "json")).out)["ended"] == []
    for name in ("guest", "bad.yaml", "busybox"):
        assert "is not a pod that this agent runs" in (await cli("retry", name, status=1)).err
    assert "Did you mean default/web-node" in (await cli("retry", "web-nod", status=1)).err
    assert "'nodeagent retry' ended" in (await cli("events", "big")).out


async def test_the_retry_that_why_suggests_names_the_node_if_the_question_did(node, cli, run_dir):
    (run_dir / "fleet.sock").symlink_to(run_dir / "simulated.sock")
    node.runtime.registry.refuse("absent:1")
    node.add("lost", containers=[container(image="absent:1")])
    await node.why_once("lost", "PullFailed")
    answer = json.loads((await cli("why", "lost", "--node", "node", "-o", "json")).out)
    command = answer["next"].partition("To end the wait: nodeagent ")[2].split()
    assert command == ["retry", "default/lost-node", "--node", "node"]
    assert "ended the image pull back-off" in (await cli(*command)).out


async def test_why_prints_the_cause_or_a_suggestion(node, cli):
    out = (await cli("why", "big")).out
    assert out.startswith("Pod default/big-node: Refused\nThe node refused the pod.")
    assert "\nNext:  It is tried again" in out
    assert json.loads((await cli("why", "web", "-o", "json")).out)["cause"] == "Healthy"
    assert "Did you mean default/web-node" in (await cli("why", "web-nod", status=1)).err
    assert "name must be" in (await cli("why", "x" * 2000, status=1)).err


async def test_logs_are_text_unless_raw_bytes_are_asked_for(node, cli):
    out, err = await cli("logs", "web")
    assert out == "first\na\tb \\x1b[2J\\x9b\nlast\n"
    assert "-c chooses another: helper" in err
    assert (await cli("logs", "web", "--raw")).out == "".join(f"{line}\n" for line in OUTPUT)
    assert (await cli("logs", "web", "-c", "main", "--tail", "1", "--since", "1h")) == ("last\n", "")
    assert (await cli("logs", "web", "--since", "2999-01-01T00:00:00Z")).out == ""
    lines = [json.loads(line) for line in (await cli("logs", "web", "-o", "json")).out.splitlines()]
    assert tuple(line["text"] for line in lines) == OUTPUT
    assert (await cli("logs", "web", "--timestamps")).out.startswith(f"{lines[0]['time']} first\n")


async def test_logs_says_why_there_are_none(node, cli):
    for arguments, status, words in (
        (("wbe",), 1, "no pod is called"),
        (("web", "-c", "helpr"), 1, "Did you mean helper?"),
        (("web", "--previous"), 1, "previous terminated container"),
        (("big",), 1, "nodeagent why big-node"),
        (("guest",), 1, "does not run pod guest"),
        (("web", "--since", "soon"), 2, "--since"),
    ):
        assert words in (await cli("logs", *arguments, status=status)).err


@simulated
async def test_top_has_a_rate_on_the_first_call_and_after_a_long_pause(world, tmp_path):
    node = await AskedNode(world, tmp_path).start()
    limits = {"limits": {"cpu": "1", "memory": "64Mi"}}
    await node.run(
        "web", Behaviour(millicores=250, memory=32 * MIB), containers=[container(resources=limits)]
    )
    gauge = top.TopSampler(node.core.sampler, world.clock)

    async def use():
        return top.top_answer(
            (await gauge.read()).sample, node.core.node.value, node.core.manager.pods()
        ).pods[0]

    (first,) = (await use()).containers
    assert first.cpu_millicores == pytest.approx(250, abs=2)
    assert (first.memory_bytes, first.memory_limit_bytes, first.cpu_limit_millicores) == (
        32 * MIB,
        64 * MIB,
        1000,
    )
    await asyncio.sleep(200)
    node.runtime.behave(Behaviour(millicores=10))
    assert (await use()).containers[0].cpu_millicores == pytest.approx(10, abs=2)


async def test_completion_offers_commands_options_flags_and_the_agents_names(node, cli):
    async def offers(line):
        return (await cli("completion", "bash", f"--line=nodeagent {line}")).out.split()

    assert await offers("") == sorted(COMMANDS)
    assert await offers("--max-po") == await offers("doctor --max-po") == ["--max-pods"]
    assert await offers("lab -- --max-po") == ["--max-pods"]
    assert await offers("logs --t") == ["--tail", "--timestamps"]
    assert await offers("service install --n") == ["--now"]
    assert await offers("top --sort ") == ["cpu", "memory", "name"]
    assert await offers("config explain maxPo") == ["maxPods"]
    assert await offers("top --sort=m") == ["--sort=memory"]
    assert await offers("pressure set --for 1m mem") == ["memory.available"]
    assert await offers("logs -f -o json w") == ["web-node"]
    assert await offers("logs web -c ") == ["helper", "main"]
    assert await offers("why n") == ["node"] and await offers("why node/") == ["node/node"]
    assert await offers("retry b") == ["big-node"]
    assert await offers("why b") == ["bad.yaml", "big-node"]
    assert await offers("why localhost/b") == ["localhost/busybox:1"]
    assert await offers("why --socket /absent ") == await offers("simulate ") == []


@pytest.mark.parametrize("command", COMMANDS)
async def test_completion_offers_every_option_in_a_commands_help(command, cli, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    shown = re.findall(r"^  (?:-\w[^,\n]*, )?(--[\w-]+)", capsys.readouterr().out, re.MULTILINE)
    offered = (await cli("completion", "bash", f"--line=nodeagent {command} --")).out.split()
    assert "--help" in shown and set(shown) <= set(offered)


def test_a_path_breaks_only_at_its_slashes(capsys):
    path = "/var/lib/" + "some-long-folder/" * 8 + "file.yaml"
    printing.print_table(("A", "B", "C"), [("word " * 30, "/var/lib/containerd", f"see {path} now")])
    lines = capsys.readouterr().out.splitlines()
    assert max(map(len, lines)) <= printing.MAX_WIDTH
    assert "/var/lib/containerd" in lines[1]
    assert "".join(lines).count("some-long-folder/") == 8


def test_asking_loads_neither_grpc_nor_aiohttp():
    names = ("status", "pods", "why", "logs", "events", "top", "completion")
    script = f"import sys, {', '.join(f'nodeagent.cli.{name}' for name in names)}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not {"grpc", "aiohttp"} & set(loaded.split())


async def test_users_text_stays_text_and_fits_the_screen(node, cli):
    node.core.journal.warning(Subject("Pod", "x" * 253), "Odd", "\x1b[2J[bold]\x9b\u202e\r\n" + " word" * 100)
    table, as_json = (await cli("events")).out, (await cli("events", "-o", "json")).out
    assert r"\x1b[2J[bold]\x9b\u202e\r\n" in table
    assert table.count("word") == 100
    assert max(map(len, table.splitlines())) <= 100
    assert (table + as_json).replace("\n", "").isprintable()


@pytest.mark.parametrize("query", ["dryRun=yes", "dryRun=", "dryrun=true"])
async def test_a_misspelt_dry_run_collects_nothing(node, run_dir, query):
    connection = web.unix_socket(run_dir / "simulated.sock")
    assert (await asyncio.to_thread(web.request, connection, f"{ask.API}/gc?{query}", "POST")).status == 400


async def test_a_stale_socket_is_passed_over(node, run_dir, cli):
    with socket.socket(socket.AF_UNIX) as dead:
        dead.bind(str(run_dir / "lab.sock"))
    assert "guest" in (await cli("pods")).out


async def test_naming_an_agent_never_reaches_another(node, run_dir, cli, monkeypatch):
    absent = str(run_dir / "absent")
    assert f"nothing answers at {absent}." in (await cli("gc", "--socket", absent, status=1)).err
    assert f"{absent}/nodeagent/agent.sock" in (await cli("gc", "--root-dir", absent, status=1)).err
    monkeypatch.setenv("NODEAGENT_SOCKET", absent)
    assert f"nothing answers at {absent}." in (await cli("gc", status=1)).err


async def test_without_an_agent_the_command_says_how_to_start_one(run_dir, cli):
    out, err = await cli("status", status=1)
    assert out == ""
    assert err.startswith("error: no agent is running")
    assert "nodeagent --simulated" in err
