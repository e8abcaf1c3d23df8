"""Each kind of fault once, on one node; then damage done by hand, which each check must notice.

The tests build on each other, in this order. scripts/faults is the long run.
"""

import signal
import sys

import pytest

from nodeagent.cri import api_pb2 as pb
from nodeagent.testing import pod, wait_until
from tests.support.faults import injuries
from tests.support.faults.campaign import Campaign
from tests.support.faults.stage import KEPT_IMAGE, PATIENCE, ROOT_DIR, staged
from tests.support.faults.workload import MARKS


@pytest.fixture(scope="module")
def campaign():
    with staged("2.1", seed=8) as stage:
        yield Campaign(stage)


def sandbox_of(stage, name):
    return next(each for each in stage.sandboxes().values() if each.metadata.name == name)


@pytest.mark.parametrize("fault", injuries.WEIGHTS, ids=lambda fault: fault.__name__)
def test_a_fault_harms_nothing(campaign, fault):
    campaign.strike(fault)


def test_a_shim_that_stays_frozen_fails_no_exec_probe(campaign):
    stage, agent = campaign.stage, campaign.stage.agent
    probe = {"exec": {"command": ["true"]}, "periodSeconds": 1, "timeoutSeconds": 3, "failureThreshold": 2}
    stage.lab.add_manifest("probed", pod("probed", container={"livenessProbe": probe}))
    before = agent.wait_for_pod("probed", timeout=PATIENCE)["status"]["containerStatuses"]

    def unanswered():
        lines = agent.get("/metrics/probes").text.splitlines()
        wanted = ("prober_probe_total", 'pod="probed-lab"', 'result="unknown"')
        return sum(float(line.split()[-1]) for line in lines if all(part in line for part in wanted))

    with injuries.frozen_shim(stage.lab, sandbox_of(stage, "probed-lab").id):
        wait_until(lambda: unanswered() >= 2, "two probes without an answer", PATIENCE)
    assert agent.pod("probed")["status"]["containerStatuses"] == before
    stage.lab.remove_manifest("probed")


def test_the_faults_have_leaked_nothing(campaign):
    campaign.audit()


def test_each_kind_of_leak_is_noticed(campaign):
    stage, lab = campaign.stage, campaign.stage.lab
    stage.run_foreign_pod("stray")
    lab.path(f"{ROOT_DIR}/pods/stray/volume").mkdir(parents=True)
    lab.run("mount", "-t", "tmpfs", "tmpfs", f"{ROOT_DIR}/pods/stray/volume")
    stage.agent.process.send_signal(signal.SIGUSR2)
    kinds = {"sandbox", "container", "mount", "cgroup", "address", "file", "descriptor", "task"}
    leaks = campaign.checks.leaks
    wait_until(lambda: leaks().keys() == kinds, lambda: f"{kinds}, and not {leaks()}")


def test_each_kind_of_harm_is_noticed(campaign):
    stage, lab = campaign.stage, campaign.stage.lab
    assert campaign.checks.harm() == {}
    stage.agent.kill()
    server = sandbox_of(stage, "server-lab")
    stage.run_container(server.id, pb.PodSandboxConfig(metadata=server.metadata), "main", attempt=1)
    stage.ask("StopPodSandbox", pod_sandbox_id=sandbox_of(stage, "layered-lab").id)
    lab.write(f"{MARKS}/job.main", "run\nrun\n")
    stage.ask("RemoveImage", image=pb.ImageSpec(image=KEPT_IMAGE))
    stage.ask("StopContainer", container_id=stage.foreign)
    lab.spawn(sys.executable, "-c", "1 / 0", log=stage.agent.name).wait()
    kinds = {"restarted", "doubled", "run again", "image removed", "foreign pod", "traceback", "agent gone"}
    assert campaign.checks.harm().keys() == kinds
