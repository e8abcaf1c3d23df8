"""What the demos of pods' lives read from a pod, and do to it behind the agent's back."""

import asyncio
import signal

from prometheus_client import CollectorRegistry

from nodeagent.cri.client import CriRuntime
from nodeagent.testing import wait_until
from nodeagent.testing.kube import DEFAULT
from tests.support.parity.demos.looking import PATIENCE, api_pod, static_pod
from tests.support.parity.pod_view import containers
from tests.support.parity.processes import tasks_of


def status_of(pod, name="main"):
    """Empty while there is none."""
    return containers(pod)[name].status if pod else {}


def state_of(pod, name="main"):
    """ "running", "terminated", or the reason for which it waits."""
    state = status_of(pod, name).get("state", {})
    return state.get("waiting", {}).get("reason") or next(iter(state), None)


def restarts(pod, name="main"):
    return status_of(pod, name).get("restartCount", 0)


def phase(pod):
    return pod["status"]["phase"]


def brief(pod):
    return {"phase": phase(pod), "reason": pod["status"].get("reason")}


def until(side, name, condition):
    """The pod, from the API server if there is one, once it meets the condition."""
    look = api_pod if side.cluster else static_pod

    def matching():
        found = look(side, name)
        return found if found and condition(found) else None

    return wait_until(matching, lambda: f"{name} to change; it is {look(side, name)}", PATIENCE)


def set_image(side, name, image):
    change = {"spec": {"containers": [{"name": "main", "image": image}]}}
    return side.cluster.patch(f"{DEFAULT}/pods/{name}", change, kind="strategic-merge")


def kill(side, pod, kind):
    """`kind` is "sandbox" or "container"."""
    (task,) = tasks_of(side.lab, pod["metadata"]["uid"], kind)
    task.send_signal(signal.SIGKILL)


def through_cri(side, work):
    """Runs `await work(runtime)`, as crictl would."""

    async def connected():
        async with CriRuntime(side.lab.endpoint, "", 60, False, CollectorRegistry()) as runtime:
            return await work(runtime)

    return asyncio.run(connected())


def container_id(pod, name="main"):
    return status_of(pod, name).get("containerID", "").rpartition("/")[2]
