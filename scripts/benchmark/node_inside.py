"""Runs in the lab: starts an agent, watches it from outside, and prints the figures as JSON.

Arguments: the number of pods, the seconds of steady state, then the agent's command.
"""

import contextlib
import http.client
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import psutil

MANIFESTS = Path("/etc/kubernetes/manifests")
SHARED = Path("/run/bench")  # a container notes each start here, and exits when its pipe is written to
TRIALS = 5
SCRAPE_INTERVAL = 15
WARM_UP_SCRAPES = 3
BETWEEN_TRIALS = 1.3  # not in step with the kubelet's listing, which comes every second


def write_manifest(name):
    os.mkfifo(SHARED / f"{name}.pipe")
    script = (
        f"echo up >/tmp/index.html; echo >>/bench/{name}; httpd -p 8080 -h /tmp; read _ </bench/{name}.pipe"
    )
    web = {
        "name": "web",
        "image": "localhost/busybox:1",
        "command": ["sh", "-c", script],
        "readinessProbe": {"httpGet": {"port": 8080}, "periodSeconds": 10},
        "resources": {"requests": {"cpu": "5m", "memory": "8Mi"}, "limits": {"memory": "64Mi"}},
        "volumeMounts": [{"name": "bench", "mountPath": "/bench"}],
    }
    volumes = [{"name": "bench", "hostPath": {"path": str(SHARED)}}]
    spec = {"containers": [web], "volumes": volumes, "terminationGracePeriodSeconds": 1}
    staged = MANIFESTS.with_name("staged")
    staged.write_text(
        json.dumps({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
    )
    staged.rename(MANIFESTS / f"{name}.json")


def start_count(name):
    with contextlib.suppress(FileNotFoundError):
        return (SHARED / name).stat().st_size
    return 0


def fetch(path):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", 10255, timeout=30)) as connection:
        connection.request("GET", path)
        answer = connection.getresponse()
        if answer.status != 200:
            raise OSError(f"{path} answered {answer.status}")
        return answer.read()


def ready_count():
    with contextlib.suppress(OSError):
        conditions = [
            c
            for pod in json.loads(fetch("/pods"))["items"] or ()
            for c in pod["status"].get("conditions", ())
        ]
        return sum((c["type"], c["status"]) == ("Ready", "True") for c in conditions)
    return 0


def seconds_until(condition, step):
    began = time.monotonic()
    while not condition():
        if time.monotonic() - began > 300:
            sys.exit(f"gave up waiting. The agent said: {Path('/var/log/agent.log').read_text()[-2000:]}")
        time.sleep(step)
    return time.monotonic() - began


def scrape(path, pause=SCRAPE_INTERVAL):
    """The milliseconds that it took, and the ages of the containers' CPU samples."""
    began = time.perf_counter()
    body = fetch(path)
    took, now = time.perf_counter() - began, time.time()
    lines = [line for line in body.splitlines() if line.startswith(b"container_cpu_usage_seconds_total{")]
    ages = [now - int(line.split()[-1]) / 1000 for line in lines]
    time.sleep(pause)
    return took * 1000, ages


def other_endpoints():
    """Each every 15 s, and half a period apart."""
    paths = {"summary": "/stats/summary", "cadvisor": "/metrics/cadvisor"}
    rounds = [
        {key: scrape(path, SCRAPE_INTERVAL / 2)[0] for key, path in paths.items()}
        for _ in range(WARM_UP_SCRAPES + 3)
    ]
    return {key: median(times[key] for times in rounds[WARM_UP_SCRAPES:]) for key in paths}


def processes(agent):
    """The agent's session, and containerd with its shims."""
    ours, runtime = [], []
    for process in psutil.process_iter(["name", "cpu_times", "memory_info"]):
        with contextlib.suppress(ProcessLookupError):
            if os.getsid(process.pid) == agent.pid:
                ours.append(process.info)
            elif process.info["name"].startswith("containerd"):
                runtime.append(process.info)
    return ours, runtime


def cpu_seconds(agent):
    return [sum(sum(info["cpu_times"][:4]) for info in group) for group in processes(agent)]


def launch(command):
    with open("/var/log/agent.log", "ab") as log:
        return subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)


def trials(act, starts):
    waits = []
    for name in (f"trial-{number}" for number in range(TRIALS)):
        time.sleep(BETWEEN_TRIALS)
        act(name)
        waits.append(seconds_until(lambda name=name: start_count(name) == starts, 0.005))
    return median(waits)


def steady_state(agent, seconds, pods):
    for _ in range(WARM_UP_SCRAPES):
        scrape("/metrics/resource")
    began, before = time.monotonic(), cpu_seconds(agent)
    scrapes = [scrape("/metrics/resource") for _ in range(seconds // SCRAPE_INTERVAL)]
    elapsed = time.monotonic() - began
    own, runtime = ((new - old) / elapsed * 1000 for new, old in zip(cpu_seconds(agent), before, strict=True))
    if len(scrapes[-1][1]) != pods:
        sys.exit(f"the last scrape had {len(scrapes[-1][1])} containers, not {pods}")
    return {
        "agent_cpu": own,
        "total_cpu": own + runtime,
        "memory": sum(info["memory_info"].rss for info in processes(agent)[0]) / 2**20,
        "resource": median(took for took, _ in scrapes),
        "sample_age": median(age for _, ages in scrapes for age in ages),
    }


def main(pods, steady, command):
    SHARED.mkdir()
    agent = launch(command)
    for number in range(pods - TRIALS):
        write_manifest(f"web-{number}")
    seconds_until(lambda: ready_count() == pods - TRIALS, 1)
    result = {"start": trials(write_manifest, starts=1)}
    result["restart"] = trials(lambda name: (SHARED / f"{name}.pipe").write_text("\n"), starts=2)
    seconds_until(lambda: ready_count() == pods, 1)
    result |= steady_state(agent, steady, pods)
    result |= other_endpoints()

    names = [manifest.stem for manifest in MANIFESTS.iterdir()]
    starts = sum(map(start_count, names))
    os.killpg(agent.pid, signal.SIGKILL)
    agent.wait()
    launch(command)
    result["recovery"] = seconds_until(lambda: ready_count() == pods, 0.25)
    time.sleep(SCRAPE_INTERVAL)  # time enough to restart a container by mistake
    result["restarted"] = sum(map(start_count, names)) - starts
    print(json.dumps(result))


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
