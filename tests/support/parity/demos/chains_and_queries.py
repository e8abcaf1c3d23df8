"""Demos of the iptables chains, and of queries of /logs/."""

from nodeagent.testing import wait_until
from tests.support.node_logs import QUERIES_ON, add_logs
from tests.support.parity.demos import Shared, alone
from tests.support.parity.demos.looking import PATIENCE, happens

asked_for = Shared(
    settings=QUERIES_ON | {"makeIPTablesUtilChains": True},
    prepare=lambda side: add_logs(side.lab),
    cluster=False,
)


def _has(side, chain):
    return chain in side.lab.run("iptables", "-w", "-t", "mangle", "-S").stdout


@alone(cluster=False)
def by_default(side):
    side.start(settings={"makeIPTablesUtilChains": None})
    assert side.get("/configz").json()["kubeletconfig"]["makeIPTablesUtilChains"]
    return {"makes the chains": happens(lambda: _has(side, "KUBE-IPTABLES-HINT"), 15)}


@asked_for
def flushed(side):
    wait_until(lambda: "CANARY" in side.lab.run("iptables", "-w", "-S").stdout, "the chains", PATIENCE)
    for table in ("mangle", "nat", "filter"):
        for option in ("-F", "-X"):
            side.lab.run("iptables", "-w", "-t", table, option)
    return {"back within 90 s on an idle node": happens(lambda: _has(side, "KUBE-IPTABLES-HINT"), 90)}


@asked_for
def queries(side):
    """web's last entry is from 00:00:30 UTC."""
    side.lab.run("truncate", "--size=300M", "/var/log/huge")
    return {
        "offset": side.get("/logs/?query=web&sinceTime=2026-01-01T02:00:30%2B02:00").text.strip(),
        "lookahead": side.get("/logs/?query=web&pattern=web(?=.stops)").status,
        "mebibytes": len(side.get("/logs/?query=huge").body) >> 20,
    }
