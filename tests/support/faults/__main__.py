"""The long run; scripts/faults starts it."""

import argparse
import random
import shutil
import sys
import tempfile
import time

from tests.support.faults.campaign import Campaign, draw
from tests.support.faults.stage import staged
from tests.support.versions import VERSIONS


def _play(campaign, faults):
    began = time.monotonic()
    for number, fault in enumerate(faults, 1):
        print(f"{time.monotonic() - began:5.0f} s  {number:3}  {fault.__name__}", flush=True)
        campaign.strike(fault)
    campaign.audit()


def _keep_logs(lab):
    folder = tempfile.mkdtemp(prefix="nodeagent-faults-")
    for log in lab.folder.glob("*.log"):
        shutil.copy(log, folder)
    return folder


def main():
    parser = argparse.ArgumentParser("scripts/faults", description="Strikes a throw-away node with faults.")
    parser.add_argument("--faults", type=int, default=200, help="how many (default: 200)")
    parser.add_argument("--seed", type=int, default=random.randrange(10000), help="default: any")
    parser.add_argument("--containerd", choices=VERSIONS, default=VERSIONS[-1])
    options = parser.parse_args()
    print(f"{options.faults} faults on containerd {options.containerd}, seed {options.seed}", flush=True)
    with staged(options.containerd, options.seed) as stage:
        campaign = Campaign(stage)
        try:
            _play(campaign, draw(stage.chance, options.faults))
        except AssertionError as failure:
            print(f"FAILED: {failure}", file=sys.stderr)
            return 1
        finally:
            print(", ".join(f"{name} {count}" for name, count in campaign.struck.items()))
            print(f"{stage.workload.changes} changes of pods; the logs are in {_keep_logs(stage.lab)}")
    print("No harm and no leak")
    return 0


sys.exit(main())
