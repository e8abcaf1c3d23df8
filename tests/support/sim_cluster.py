"""The whole agent as a Node of the simulated API server.

agent, api = await join(world, api_pod("web"))      `api` is a SimApiServer that has these pods
api.create(PODS, api_pod("late"))
await stored(api, "web", lambda status: status["phase"] == "Running")
sent(api, "patch", "/pods/")                        the bodies of the agent's calls that were carried out
"""

from nodeagent.sim.api.server import SimApiServer
from tests.support.pods import NODE_NAME, container, manifest
from tests.support.sim import until
from tests.support.sim_agent import SimAgent

DEFAULT = "/api/v1/namespaces/default"
PODS, MAPS = f"{DEFAULT}/pods", f"{DEFAULT}/configmaps"
NODE_PATH = f"/api/v1/nodes/{NODE_NAME}"


def api_pod(name, **spec):
    return manifest(name, {"namespace": "default", "uid": f"uid-{name}"}, **{"nodeName": NODE_NAME} | spec)


def with_volume(name, source):
    mount = container(volumeMounts=[{"name": "v", "mountPath": "/v"}])
    return api_pod(name, containers=[mount], volumes=[{"name": "v", **source}])


async def join(world, *pods, api=None):
    api = api or SimApiServer(world.clock)
    world.files.make_directory(world.settings.value.root_dir)
    for pod in pods:
        api.create(PODS, pod)
    return await SimAgent(world, api).start(), api


async def stored(api, name, condition, within=120):
    """The pod's status at the API server, once the condition holds."""

    def matching():
        status = api.get(f"{PODS}/{name}")["status"]
        return condition(status) and status

    return await until(matching, within)


async def gone(api, name, within=120):
    await until(lambda: api.get(f"{PODS}/{name}") is None, within)


def sent(api, verb, part_of_path=""):
    calls = (call for call in api.trace if call.verb == verb and call.status == 200)
    return [call.body for call in calls if part_of_path in call.path]
