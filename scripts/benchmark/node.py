"""A standalone node with static pods."""

import json
import sys
from pathlib import Path

from scripts.benchmark.contestants import commands, fresh_lab
from scripts.benchmark.report import Measure

MEASURES = (
    Measure("agent_cpu", "agent CPU (millicores)", 0.1),
    Measure("total_cpu", "agent plus runtime CPU (millicores)", 0.4),
    Measure("memory", "resident memory (MiB)", 0.6),
    Measure("resource", "/metrics/resource, scraped every 15 s (ms)", 0.01),
    Measure("sample_age", "age of its samples for that scraper (s)", 0.2),
    Measure("summary", "/stats/summary, scraped every 15 s (ms)", 0.02),
    Measure("cadvisor", "/metrics/cadvisor, scraped every 15 s (ms)", 0.2),
    Measure("start", "manifest to running container (s)", 0.55),
    Measure("restart", "container exit to restart (s)", 0.33),
    Measure("recovery", "kill -9 to all pods shown ready (s)", 0.4),
    Measure("restarted", "containers restarted by that kill"),
)


def run(options):
    inside = Path(__file__).with_name("node_inside.py")
    results = {}
    for name, command in commands().items():
        with fresh_lab(name, options) as lab:
            arguments = (str(options.pods), str(options.steady), *command)
            output = lab.run(sys.executable, inside, *arguments, timeout=options.steady + 1200).stdout
            results[name] = json.loads(output)
    return results
