"""Shows pods, metrics, an image ageing out, why a pod fails, and a simulation. Started by scripts/demo."""

import argparse
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import ExitStack
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from nodeagent.lab.launch import UNUSED_IMAGE, sample_pods
from nodeagent.server.ui_relay import relayed_page

NODEAGENT = (sys.executable, "-m", "nodeagent")
PORTS = {"port": 10250, "readOnlyPort": 10255, "healthzPort": 10248}
PATIENCE_SECONDS = 180
MAXIMUM_AGE = "20s"
SETTINGS = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "imageMinimumGCAge": "5s",
    "imageMaximumGCAge": MAXIMUM_AGE,
    # Age alone is to decide, however full this machine's disk is.
    "imageGCHighThresholdPercent": 100,
}
FAILING_POD = """\
apiVersion: v1
kind: Pod
metadata: {name: broken}
spec:
  dnsPolicy: Default
  containers:
    - name: app
      image: localhost/busybox:1
      command: [sh, -c, "echo cannot open /etc/app.conf; exit 3"]
"""
SCENARIO = """\
description: A new release each week. Old ones are to go after ten days.
duration: 4w
settings:
  imageMaximumGCAge: 240h
node:
  disk: {size: 20Gi, used: 8Gi}
images:
  - {name: "registry.example/shop:v{1..4}", size: 500Mi}
pods:
  - {name: shop, image: "registry.example/shop:v{n}", every: 1w}
expect:
  - removalsForAge == 2
  - failedPulls == 0
"""


class DemoFailed(Exception):
    pass


class Demo:
    def __init__(self, folder, cleanup):
        self.folder, self.cleanup = folder, cleanup
        self.log = folder / "agent.log"
        self.drop_in = folder / "conf.d" / "50-demo.conf"
        self.drop_in.parent.mkdir()

    def start_lab(self):
        heading("Starting a lab: a private containerd that is gone when you leave")
        self.drop_in.write_text(json.dumps(SETTINGS))
        self.launch("lab", "--samples", "--drop-in", self.drop_in, "-o", "json")
        if not (report := self.process.stdout.readline()):
            raise DemoFailed("the lab did not start")
        lab = json.loads(report)
        self.socket, self.manifests, self.url = lab["socket"], lab["manifests"], lab["urls"]["readOnlyPort"]
        self.page = lab["ui"]

    def start_simulated(self):
        heading(
            "Not root, so the runtime and its metrics are SIMULATED. For real containers: sudo scripts/demo"
        )
        self.socket, self.manifests = str(self.folder / "agent.sock"), self.folder / "manifests"
        self.manifests.mkdir()
        for sample in sample_pods():
            shutil.copy(sample, self.manifests)
        ports = dict(zip(PORTS, free_ports(*PORTS.values()), strict=True))
        places = {"staticPodPath": str(self.manifests), "address": "127.0.0.1"}
        self.drop_in.write_text(json.dumps(SETTINGS | places | ports))
        self.url = f"http://127.0.0.1:{ports['readOnlyPort']}"
        self.launch("--simulated", "--config-dir", self.drop_in.parent, "--socket", self.socket)
        self.page = self.cleanup.enter_context(relayed_page(self.socket))

    def launch(self, *arguments):
        # It ends with us, even if we are killed.
        command = ["setpriv", "--pdeathsig=TERM", *NODEAGENT, *arguments]
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log)
        self.cleanup.enter_context(self.process)
        self.cleanup.callback(self.process.terminate)

    def wait_for(self, what, condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                if outcome := condition():
                    return outcome
            except OSError:
                pass  # not listening yet
            time.sleep(1)
        raise DemoFailed(f"did not see {what}")

    def scrape(self, path, metric):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(self.url + path, timeout=30) as answer:
            families = text_string_to_metric_families(answer.read().decode())
        return [sample for family in families for sample in family.samples if sample.name == metric]

    def by_pod(self, metric):
        return {sample.labels["pod"]: sample for sample in self.scrape("/metrics/resource", metric)}

    def show(self, *arguments):
        self.run(*arguments, hidden=("--socket", self.socket))

    def run(self, *arguments, hidden=()):
        command = " ".join(("nodeagent", *arguments))
        print(f"\n$ {command}", flush=True)
        if subprocess.run([*NODEAGENT, *arguments, *hidden], cwd=self.folder).returncode:
            raise DemoFailed(f"'{command}' failed")

    def show_pods(self):
        def all_measured():
            return len(self.by_pod("container_memory_working_set_bytes")) >= len(sample_pods())

        self.wait_for("the agent answer", lambda: self.scrape("/metrics", "process_start_time_seconds"))
        print(f"\nWatch it in a browser: {self.page}")
        heading(f"Nothing uses {UNUSED_IMAGE}, and imageMaximumGCAge is {MAXIMUM_AGE}")
        self.show("images")
        heading("Starting the sample pods of configs/pods")
        self.wait_for("every sample pod in /metrics/resource", all_measured)
        self.show("pods")

    def show_usage(self):
        before = self.by_pod("pod_cpu_usage_seconds_total")

        def rates():
            after = self.by_pod("pod_cpu_usage_seconds_total")
            pairs = {pod: (before[pod], after[pod]) for pod in before.keys() & after.keys()}
            if all(new.timestamp > old.timestamp for old, new in pairs.values()):
                return {p: (b.value - a.value) / (b.timestamp - a.timestamp) for p, (a, b) in pairs.items()}
            return None

        heading("Live from /metrics/resource; a CPU rate takes two samples")
        cores = self.wait_for("the pods' metrics change", rates)
        print(f"\n{'POD':<32}{'CPU':>8}{'MEMORY':>12}")
        for pod, memory in sorted(self.by_pod("pod_memory_working_set_bytes").items()):
            cpu = f"{cores[pod] * 1000:.0f}m" if pod in cores else "-"
            print(f"{pod:<32}{cpu:>8}{memory.value / 2**20:>8.1f} MiB")

    def show_collection(self):
        def aged_out():
            removals = self.scrape("/metrics", "kubelet_image_garbage_collected_total")
            return any(sample.labels["reason"] == "age" and sample.value for sample in removals)

        heading(f"Waiting for {UNUSED_IMAGE} to age out")
        self.wait_for("an image removed for its age", aged_out)
        self.show("events")
        self.show("images")

    def show_failure(self):
        def backs_off():
            answer = subprocess.run([*NODEAGENT, "pods", "--socket", self.socket], capture_output=True)
            return b"CrashLoopBackOff" in answer.stdout

        heading("Adding a pod that fails, and asking why")
        Path(self.manifests, "broken.yaml").write_text(FAILING_POD)
        self.wait_for("the broken pod back off", backs_off)
        self.show("pods")
        self.show("why", "broken")

    def show_simulation(self):
        heading("Four weeks of another node, simulated in a moment")
        (self.folder / "releases.yaml").write_text(SCENARIO)
        print(f"\n$ cat releases.yaml\n{SCENARIO}", end="")
        self.run("simulate", "releases.yaml")

    def show_next_steps(self):
        heading("Still running; Ctrl-C ends it. Try, in another terminal:")
        sudo = "sudo " if os.geteuid() == 0 else ""
        nodeagent = f"{sudo}{Path(sys.executable).with_name('nodeagent')}"
        print(f"""
  curl {self.url}/metrics/resource
  curl {self.url}/stats/summary
  {nodeagent} status --socket {self.socket}
  {nodeagent} why broken --socket {self.socket}

The status page is at {self.page}
That address works once. For a new one: {nodeagent} ui --socket {self.socket}

Add or edit pods in {self.manifests}. The agent's log is {self.log}. For Prometheus:

  scrape_configs:
    - job_name: nodeagent
      metrics_path: /metrics/resource
      static_configs: [{{targets: ["{self.url.removeprefix("http://")}"]}}]""")


def heading(text):
    print(f"\n== {text}", flush=True)


def free_ports(*preferred):
    with ExitStack() as held:
        for port in preferred:
            try:
                listener = socket.create_server(("127.0.0.1", port))
            except OSError:
                listener = socket.create_server(("127.0.0.1", 0))
            yield held.enter_context(listener).getsockname()[1]


def tour(demo, once):
    if os.geteuid() == 0:
        demo.start_lab()
    else:
        demo.start_simulated()
    demo.show_pods()
    demo.show_usage()
    demo.show_collection()
    demo.show_failure()
    demo.show_simulation()
    if once:
        heading("Seen: pods and their metrics, an image ageing out, why a pod fails, and a simulation")
        return
    demo.show_next_steps()
    raise DemoFailed(f"the agent ended with status {demo.process.wait()}")


def main():
    parser = argparse.ArgumentParser("scripts/demo", description=__doc__.partition(" Started")[0])
    parser.add_argument("--once", action="store_true", help="exit, with status 0, after seeing all that")
    once = parser.parse_args().once
    sys.stdout.reconfigure(line_buffering=True)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="nodeagent-demo-") as folder, ExitStack() as cleanup:
        demo = Demo(Path(folder), cleanup)
        try:
            tour(demo, once)
        except KeyboardInterrupt:
            return 130 if once else 0
        except (DemoFailed, OSError) as failure:
            last_lines = demo.log.read_text().splitlines()[-30:]
            print(*last_lines, f"error: {failure}", sep="\n", file=sys.stderr)
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
