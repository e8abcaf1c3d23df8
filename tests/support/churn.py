"""Records a real node that churns, plays the recording, and says how near it lands. See docs/snapshots.md.

What happened is measured here, apart from the recording: the disk by statvfs, the rest from containerd's log.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import yaml

from nodeagent.lab.images import Padding
from nodeagent.testing import LabAgent, pod, wait_until
from nodeagent.testing.agent import NODEAGENT
from tests.support.filling import IMAGES
from tests.support.lab import MIB
from tests.support.parity.side import AGENTS, KUBELET, started

BASE = Padding(6 * MIB, "base")


@dataclass(frozen=True)
class Churn:
    seconds: int = 690  # a kubelet's rounds come about 40, 340 and 640 s in, and the end must not cut one
    pace: float = 10  # seconds from one job to the next
    disk: int = 640 * MIB
    high: int = 45
    low: int = 25
    head_start: float = 250  # of jobs before the recording, so that it begins with images and pods
    seed: int = 0


@dataclass(frozen=True)
class Landing:
    text: str  # the scenario
    said: str  # on stderr
    jobs: int  # that got a container
    happened: dict
    replayed: dict


def _job_steps(lab, registry, churn):
    """Timed from the recording's start. Two jobs in three have a new image, and one in four ends at once."""
    dice, steps = random.Random(churn.seed), []

    def push(name):
        return registry.push(name, padding=[BASE, Padding(dice.randint(3, 7) * MIB, name)]).name

    tools = [push(f"tool-{letter}:1") for letter in "abc"]  # jobs come back to these
    for number in range(1, int((churn.head_start + churn.seconds) / churn.pace) - 2):
        image = dice.choice(tools) if number % 3 == 0 else push(f"ci:{number}")
        script = f"head -c {dice.randint(1, 4)}m /dev/urandom >/tmp/out" + "; sleep 999" * bool(number % 4)
        manifest = pod(f"job-{number}", script, {"image": image}, restartPolicy="Never")
        at = (number + dice.uniform(-0.3, 0.3)) * churn.pace - churn.head_start
        steps.append((at, lab.add_manifest, f"job-{number}", manifest))
        steps.append((at + max(6, dice.uniform(1, 3) * churn.pace), lab.remove_manifest, f"job-{number}"))
    return steps


def _counts(lab):
    lines = lab.log("containerd").splitlines()
    return {
        "jobs": sum("CreateContainer" in line and "returns container id" in line for line in lines),
        "pulls": sum("PullImage" in line and "returns image reference" in line for line in lines),
        "removals": sum("RemoveImage" in line and "returns successfully" in line for line in lines),
    }


def _percent_used(lab):
    disk = os.statvfs(lab.path(IMAGES))
    return 100 - 100 * disk.f_bavail / disk.f_blocks


def _take_steps(lab, steps, since, until):
    """Returns the disk's peak meanwhile."""
    zero, peak = time.monotonic() - since, 0
    while (now := time.monotonic() - zero) < until:
        while steps and steps[0][0] <= now:
            _, act, *arguments = steps.pop(0)
            act(*arguments)
        peak = max(peak, _percent_used(lab))
        time.sleep(0.1)
    return peak


def _replay(text, rules):
    scenario = yaml.safe_load(text)
    recording = scenario["recording"]
    scenario["duration"] = recording.get("at", "") + recording["length"]
    del recording["happened"]
    command = [*NODEAGENT, "simulate", "/dev/stdin", "--rules", rules, "-o", "json"]
    done = subprocess.run(command, input=yaml.safe_dump(scenario), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    totals = json.loads(done.stdout)["runs"][0]["totals"]
    return {"peak": totals["peakImageDiskPercent"], "pulls": totals["pulls"], "removals": totals["removals"]}


def measure(agent, churn):
    with started(agent, cluster=False, image_disk=churn.disk) as side, ThreadPoolExecutor(1) as thread:
        lab = side.lab
        steps = _job_steps(lab, lab.start_registry(), churn)
        other = lab.path(f"{IMAGES}/other")
        steps.append((0.3 * churn.seconds, other.write_bytes, bytes(churn.disk // 25)))
        steps.append((0.6 * churn.seconds, other.unlink))
        lab.add_manifest("db", pod("db", "while :; do head -c 20k /dev/urandom >>/tmp/db; sleep 1; done"))
        thresholds = {"imageGCHighThresholdPercent": churn.high, "imageGCLowThresholdPercent": churn.low}
        settings = thresholds | {"imageMinimumGCAge": "1s"}
        if agent == KUBELET:
            side.start(settings=settings)
            asked = LabAgent(lab, "observer").start("--observe-only")
        else:
            asked = LabAgent(lab, "node").start(settings=settings)
        wait_until(lambda: "pods" in asked.cli_json("snapshot"), "the first pod", 90)
        steps.sort(key=lambda step: step[0])
        _take_steps(lab, steps, -churn.head_start, 0)

        command = (*NODEAGENT, "snapshot", "--record", f"{churn.seconds}s", "--socket", str(asked.socket))
        recorder = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        said = recorder.stderr.readline()  # that it has begun
        output = thread.submit(lambda: (recorder.stdout.read(), recorder.stderr.read()))
        before = _counts(lab)
        peak = _take_steps(lab, steps, 0, churn.seconds)
        happened = {"peak": round(peak, 1)} | {name: n - before[name] for name, n in _counts(lab).items()}
        text, rest = output.result()
        assert recorder.wait() == 0, said + rest
    return Landing(text, said + rest, happened.pop("jobs"), happened, _replay(text, agent))


def main():
    parser = argparse.ArgumentParser("scripts/replay", description=__doc__.partition("\n")[0])
    parser.add_argument("agents", nargs="*", metavar="AGENT", help="kubelet or nodeagent; both by default")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="write the recorded scenarios there")
    options = parser.parse_args()
    if unknown := set(options.agents) - set(AGENTS):
        parser.error(f"{min(unknown)} is not one of {', '.join(AGENTS)}")
    agents, churn = options.agents or AGENTS, Churn(seed=options.seed)
    print(f"This takes about {(churn.seconds + churn.head_start) / 60 + 1:.0f} minutes.", file=sys.stderr)
    with ThreadPoolExecutor() as threads:
        landings = list(threads.map(lambda agent: measure(agent, churn), agents))
    print(f"{'NODE':12}{'TOTAL':12}{'HAPPENED':>10}{'REPLAYED':>10}{'ERROR':>8}")
    for agent, landing in zip(agents, landings, strict=True):
        for name, real in landing.happened.items():
            played = landing.replayed[name]
            print(f"{agent:12}{name:12}{real:>10g}{played:>10g}{round(played - real, 1):>+8g}")
        if options.keep:
            options.keep.mkdir(parents=True, exist_ok=True)
            (options.keep / f"{agent}-{options.seed}.yaml").write_text(landing.text)


if __name__ == "__main__":
    main()
