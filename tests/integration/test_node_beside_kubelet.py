"""Log queries, checkpoints, iptables chains and a volume's group. Each test runs on the kubelet too.

With criu on NODEAGENT_LAB_PATH a checkpoint must succeed; without, the runtime's refusal must be passed on.
"""

import gzip
import re
import tarfile

import pytest

from nodeagent.lab import programs
from nodeagent.testing import pod, wait_until
from tests.support.claims import VOLUMES, add_claim, claim
from tests.support.node_logs import QUERIES_ON, add_logs
from tests.support.parity.demos.looking import execute, run_pods
from tests.support.parity.side import AGENTS, OURS, started

GIDS = {"shared": "4242", "listed": "7", "misspelt": "staff", "unmounted": "9999"}
CANARY, HINT = "-N KUBE-KUBELET-CANARY", "-N KUBE-IPTABLES-HINT"
FIREWALL = [
    "-N KUBE-FIREWALL",
    CANARY,
    "-A INPUT -j KUBE-FIREWALL",
    "-A OUTPUT -j KUBE-FIREWALL",
    "-A OUTPUT -d 192.0.2.1/32 -j DROP",  # was there before
    '-A KUBE-FIREWALL ! -s 127.0.0.0/8 -d 127.0.0.0/8 -m comment --comment "block incoming localnet '
    'connections" -m conntrack ! --ctstate RELATED,ESTABLISHED,DNAT -j DROP',
]
CHAINS = {
    "iptables": {"mangle": [HINT, CANARY], "nat": [CANARY], "filter": FIREWALL},
    "ip6tables": {"mangle": [HINT, CANARY], "nat": [CANARY], "filter": [CANARY]},
}
BEFORE = ["web in the boot before"]
WEB = ["web starts", "web has an Error", "web has an error", "web stops"]
FROM_THE_JOURNAL = {
    "query=web": BEFORE + WEB,
    "query=web&query=db&boot=0": [WEB[0], "db starts", *WEB[1:]],
    "query=web&boot=-1": BEFORE,
    "query=web&tailLines=2&tailLines=3": WEB[2:],
    "query=web&tailLines=100": WEB,
    "query=web&tailLines=0": [],
    "query=web&pattern=error": WEB[1:3],
    "query=web&pattern=Error": WEB[1:2],
    "query=web&pattern=--help": [],
    "query=web&sinceTime=2026-01-01T00:00:10Z&untilTime=2026-01-01T00:00:20.5Z": WEB[1:3],
}
FROM_FILES = {
    "query=plain&query=dotted&query=nested": "in plain\nin dotted.log\nin nested/nested.log\n",
    "query=inner&query=--help": "in plain\n\nlog not found for --help\n",
    "query=db&query=plain": "Jan 01 00:00:05.000000 lab db: db starts\nin plain\n",
    "query=out": "\nerror getting log for out: openat out: path escapes from parent\n",
    "query=absolute": "\nerror getting log for absolute: openat absolute: path escapes from parent\n",
    "query=loop": "\nerror getting log for loop: openat loop: too many levels of symbolic links\n",
    "query=plain&boot=0": "\noptions present and query resolved to log files for [plain]\n"
    "try without specifying options\n",
    "query=nested/nested.log": "in nested/nested.log\n",
    "query=./inner": "in plain\n",
}
REFUSED = {
    "?query=%20": (400, 'query: Invalid value: [" "]: may not be empty\n'),
    "?query=web&sinceTime=2026-01-01&boot=x": (
        400,
        '[sinceTime: Invalid value: "2026-01-01": invalid time format, '
        'boot: Invalid value: "x": strconv.Atoi: parsing "x": invalid syntax]\n',
    ),
    "plain?query=web": (406, "path not allowed in query mode\n"),
    "?tailLines=1": (406, "query: Required value: cannot be empty with options\n"),
    "?query=w*": (406, 'query: Invalid value: "w*": input contains unsupported characters\n'),
    "?query=a&query=b&query=c&query=d&query=e": (406, "query: Too many: 5: must have at most 4 items\n"),
    "?query=./a&query=b": (406, 'query: Invalid value: "[./a], [b]": cannot specify a file and service\n'),
    "?query=./a&query=./b": (406, 'query: Invalid value: ["./a","./b"]: cannot specify more than one file\n'),
    "?query=./a&boot=0": (406, 'query: Invalid value: ["./a"]: cannot specify file with options\n'),
    "?query=./a": (406, 'query: Invalid value: ["./a"]: statat ./a: no such file or directory\n'),
    "?query=./out": (406, 'query: Invalid value: ["./out"]: statat ./out: path escapes from parent\n'),
    "?query=/plain": (406, 'query: Invalid value: ["/plain"]: statat /plain: path escapes from parent'),
    "?query=plain/a": (406, 'query: Invalid value: ["plain/a"]: statat plain/a: not a directory\n'),
    "?query=web&boot=1": (406, "boot: Invalid value: 1: must be less than 1\n"),
    "?query=web&tailLines=-1": (
        406,
        "tailLines: Invalid value: -1: must be between 0 and 100000, inclusive\n",
    ),
    "?query=web&pattern=(": (406, 'pattern: Invalid value: "(": error parsing regexp: missing closing '),
    "?query=web&sinceTime=2026-01-02T00:00:00Z&untilTime=2026-01-01T00:00:00Z": (
        406,
        'untilTime: Invalid value: "2026-01-01T00:00:00Z": must be after `sinceTime`\n',
    ),
}


@pytest.fixture(scope="module", params=AGENTS)
def side(request):
    with started(request.param) as side:
        add_logs(side.lab)
        side.lab.run("iptables", "-A", "OUTPUT", "-d", "192.0.2.1", "-j", "DROP")
        for name, gid in GIDS.items():
            add_claim(side.cluster, name, hostPath={"path": f"/run/{name}", "type": "DirectoryOrCreate"})
            annotations = {"pv.beta.kubernetes.io/gid": gid}
            side.cluster.patch(f"{VOLUMES}/pv-{name}", {"metadata": {"annotations": annotations}})
        side.start(settings=QUERIES_ON | {"makeIPTablesUtilChains": True}).cluster.wait_for_node()
        mounts = [{"name": name, "mountPath": f"/{name}"} for name in GIDS if name != "unmounted"]
        first = {"name": "first", "image": "localhost/busybox:1", "command": ["true"]}
        user = pod(
            "user",
            container={"volumeMounts": mounts},
            initContainers=[first],
            volumes=[{"name": name, **claim(name)} for name in GIDS],
            securityContext={"runAsUser": 1000, "runAsGroup": 1000, "supplementalGroups": [7]},
            automountServiceAccountToken=False,
        )
        # For a pod with a network of its own, criu needs a kernel with CONFIG_INET_RAW_DIAG.
        run_pods(side, user, pod("web", hostNetwork=True, automountServiceAccountToken=False))
        yield side


def chains(side):
    def listed(program, table):
        rules = side.lab.run(program, "-w", "-t", table, "-S").stdout.splitlines()
        return [rule for rule in rules if "KUBE" in rule or "192.0.2.1" in rule]

    return {program: {table: listed(program, table) for table in CHAINS[program]} for program in CHAINS}


def test_a_pod_joins_the_groups_of_the_volumes_that_it_mounts(side):
    assert sorted(map(int, execute(side, "user", "id -G").split())) == [7, 1000, 4242]
    assert "4242" not in execute(side, "web", "id -G")
    said = [each["message"] for each in side.cluster.events("user") if "'staff'" in each["message"]]
    assert len(said) == (side.agent == OURS)


def test_queries_of_the_journal(side):
    def messages(query):
        answer = side.get(f"/logs/?{query}")
        assert (answer.status, answer.headers["Content-Type"]) == (200, "text/plain;charset=UTF-8")
        return [line.split(": ", 1)[1] for line in answer.text.splitlines() if not line.startswith("-- ")]

    assert {query: messages(query) for query in FROM_THE_JOURNAL} == FROM_THE_JOURNAL
    packed = side.get("/logs/?query=db", headers={"Accept-Encoding": "gzip"})
    assert gzip.decompress(packed.body).endswith(b"db starts\n")


def test_queries_of_files(side):
    assert {query: side.get(f"/logs/?{query}").text for query in FROM_FILES} == FROM_FILES
    assert side.get("/logs/plain?other=1").text == "in plain\n"
    assert side.get("/logs?query=db").headers["Location"] == "/logs/?query=db"


def test_queries_that_are_refused(side):
    def opening(path):
        answer = side.get(f"/logs/{path}")
        return answer.status, answer.text[: len(REFUSED[path][1])]

    assert {path: opening(path) for path in REFUSED} == REFUSED


def test_a_checkpoint(side):
    answer = side.get("/checkpoint/default/web/main?timeout=x&timeout=200", method="POST")
    if programs.find("criu"):
        assert answer.status == 200, answer.text
        (archive,) = answer.json()["items"]
        name = r"checkpoint-web_default-main-\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(Z|[-+]\d\d:\d\d)\.tar"
        assert re.fullmatch(f"/var/lib/kubelet/checkpoints/{name}", archive)
        with tarfile.open(side.lab.path(archive)) as packed:
            assert "checkpoint/pstree.img" in packed.getnames()
    else:
        assert answer.status == 500
        assert answer.text.startswith(
            "checkpointing of default/web/main failed (rpc error: code = Unknown desc = "
        )
        assert "CRIU binary not found" in answer.text
    assert execute(side, "web", "echo running") == "running\n"


def test_checkpoints_that_are_refused(side):
    expected = {
        "absent/main": (404, "pod does not exist"),
        "web/absent": (404, "container absent does not exist"),
        "web/main?timeout=1s": (404, "cannot parse value of timeout parameter"),
        "user/first": (500, "checkpointing of default/user/first failed (container first not found)"),
        "web/main?timeout=-1": (
            500,
            "checkpointing of default/web/main failed "
            "(CheckpointContainer requires the timeout value to be > 0)",
        ),
    }
    answers = {path: side.get(f"/checkpoint/default/{path}", method="POST") for path in expected}
    assert {path: (answer.status, answer.text) for path, answer in answers.items()} == expected
    assert side.get("/checkpoint/default/web/main").status == 405


def test_the_iptables_chains(side):
    wait_until(lambda: CANARY in chains(side)["ip6tables"]["filter"], "the last chain")
    assert chains(side) == CHAINS
    if side.agent == OURS:  # the kubelet takes up to a minute
        for option in ("-F", "-X"):
            side.lab.run("iptables", "-w", "-t", "mangle", option)
        run_pods(side, pod("proxy", hostNetwork=True, automountServiceAccountToken=False))
        assert chains(side) == CHAINS
        assert not re.search("not acted on:.*(makeIPTablesUtilChains|enableSystemLogQuery)", side.log)
