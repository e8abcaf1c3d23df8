"""Shows a fleet at work: a leak, a full disk and a power cut. Started by scripts/demo --fleet."""

import argparse
import shlex
import signal
import sys
from pathlib import Path

from nodeagent.lab import programs
from nodeagent.model.problem import Refusal
from nodeagent.testing import Fleet, wait_until
from nodeagent.testing.kube import DEFAULT

CONFIGS = Path(__file__).resolve().parent.parent / "configs" / "fleet"
PATIENCE_SECONDS = 180


def tour(fleet):
    def pods(app):
        return fleet.cluster.items(f"{DEFAULT}/pods?labelSelector=app={app}")

    def explain(app, what, holds):
        found = wait_until(lambda: next(filter(holds, pods(app)), None), what, PATIENCE_SECONDS)
        show("why", found["metadata"]["name"], "--node", found["spec"]["nodeName"])

    def show(*command):
        print(f"\n$ nodeagent {shlex.join(command)}\n{fleet.cli(*command).stdout}", end="")

    fleet.cluster.kubectl("apply", "-f", str(CONFIGS / "workloads.yaml"))
    print("\n== A pod that leaks memory meets its limit")
    explain("leaky", "an OOM kill", lambda pod: "OOMKilled" in str(pod["status"]))
    print("\n== A pod that fills its node's disk is evicted")
    explain("hoarder", "an eviction", lambda pod: pod["status"].get("reason") == "Evicted")
    show("fleet", "stop", "-l", "nodeagent/group=gpu", "--for", "2m")
    show("fleet", "status")


def main():
    parser = argparse.ArgumentParser("scripts/demo", description=__doc__.partition(" Started")[0])
    parser.add_argument("--fleet", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--once", action="store_true", help="exit, with status 0, after seeing all that")
    once = parser.parse_args().once
    sys.stdout.reconfigure(line_buffering=True)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    print(f"== Starting a private cluster with the nodes of {CONFIGS / 'fleet.yaml'}")
    try:
        with Fleet(CONFIGS / "fleet.yaml") as fleet:
            tour(fleet)
            if once:
                return 0
            print(f"""
== It runs on until Ctrl-C. The status page is at {fleet.page}
In another terminal:

  export KUBECONFIG={shlex.quote(fleet.kubeconfig)} NODEAGENT_SOCKET={shlex.quote(fleet.socket)}
  {shlex.quote(programs.find("kubectl"))} get nodes,pods
  {shlex.quote(str(Path(sys.executable).with_name("nodeagent")))} fleet --help""")
            sys.exit(f"error: the fleet ended with status {fleet.process.wait()}:\n{fleet.log}")
    except KeyboardInterrupt:
        return 130 if once else 0
    except (Refusal, AssertionError) as failure:
        sys.exit(f"error: {failure}")


if __name__ == "__main__":
    sys.exit(main())
