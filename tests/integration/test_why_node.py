"""`why node`, `status` and `retry` on real containerd, which loses its CNI file and is frozen."""

import re
import signal

from nodeagent.testing import pod, wait_until

CNI_FILE = "/etc/cni/net.d/10-lab.conflist"


def wait_for_cause(agent, name, cause):
    return wait_until(
        lambda: (answer := agent.client.why(name)).cause == cause and answer, f"{name}: {cause}", 60
    )


def add(lab, agent, name, *script, **spec):
    lab.add_manifest(name, pod(name, *script, **spec))
    wait_until(lambda: agent.pod(name), f"pod {name}")


def test_a_frozen_containerd_is_blamed_and_not_the_cni_file_that_was_put_back(lab, agent):
    cni = lab.path(CNI_FILE)
    text = cni.read_text()
    cni.unlink()
    try:
        add(lab, agent.start(), "web")
        wait_for_cause(agent, "web", "NetworkNotReady")
        wait_for_cause(agent, "node", "NetworkNotReady")
        wait_until(lambda: "no usable CNI config" in agent.cli("status").stderr, "the warning")
        lab.containerd.send_signal(signal.SIGSTOP)
    finally:
        cni.write_text(text)
    try:
        for command in (("why", "web"), ("why",), ("status",)):
            said = agent.cli(*command)
            text = " ".join((said.stdout + said.stderr).split())
            assert "RuntimeDown" in text and "no answer within" in text
            assert not re.search("cni|network ?not ?ready", text, re.IGNORECASE)
    finally:
        lab.containerd.send_signal(signal.SIGCONT)
    agent.wait_for_pod("web", timeout=60)
    answer = wait_for_cause(agent, "node/lab", "Healthy")
    assert not any("CNI" in line for each in answer.findings for part in each.evidence for line in part.lines)
    agent.reload({"maxPods": "many"})
    assert "maxPods" in wait_for_cause(agent, "lab", "ReloadRefused").evidence[0].lines[0]
    agent.reload({})
    wait_for_cause(agent, "node", "Healthy")


def test_a_warning_of_the_start_goes_with_its_cause(lab, agent):
    agent.start(settings={"resolvConf": "/etc/kubernetes/late.conf"})
    assert "late.conf" in agent.cli("status").stderr and "late.conf" in agent.cli("why").stdout
    lab.write("/etc/kubernetes/late.conf", "nameserver 10.250.0.1\n")
    wait_until(lambda: "late.conf" not in agent.cli("status").stderr, "the warning to go")
    assert "late.conf" not in agent.cli("why").stdout


def test_retry_ends_a_crash_loop_and_a_pull_back_off(lab, agent):
    registry = lab.start_registry()
    agent.start(settings={})
    add(lab, agent, "crash", "exit 3")
    add(lab, agent, "late", container={"image": f"{registry.address}/late:1"})

    def hurry_until_it_waits_long(name, cause, kind):
        """Each retry doubles the wait, so by itself it would take over two minutes to get there."""

        def ends_a_long_wait():
            return any(
                each.seconds_left > 100 for each in agent.client.retry(name).ended if each.kind == kind
            )

        wait_until(ends_a_long_wait, f"a long back-off of {name}", 90)
        wait_until(lambda: "nodeagent retry" in agent.client.why(name).next, f"{name} to fail again", 60)
        assert agent.client.why(name).cause == cause

    hurry_until_it_waits_long("crash", "CrashLoop", "CrashLoop")
    hurry_until_it_waits_long("late", "PullFailed", "ImagePull")
    assert [(each.name, each.cause) for each in agent.client.status().not_ready] == [
        ("crash-lab", "CrashLoop"),
        ("late-lab", "PullFailed"),
    ]
    registry.push("late:1")
    assert "ended the image pull back-off of container main" in agent.cli("retry", "late.yaml").stdout
    agent.wait_for_pod("late", timeout=60)
    assert "no back-off to end" in agent.cli("retry", "late").stdout
    assert "BackOffEnded" in agent.cli("events", "late").stdout
    assert agent.get("/nodeagent/v1/retry?name=crash&dryRun=true", method="POST").status == 400
