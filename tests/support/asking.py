"""The whole agent on a simulated node, configured by a real drop-in, for questions about it.

node = await AskedNode(world, tmp_path, "maxPods: 1").start()    that line is at `node.origin(1)`
answer = await node.why("web")            an Explanation; `told(answer)` is all of its text
await node.why_once("web", "CrashLoop")   waits for that cause
await node.retry("web")                   a RetryAnswer
why, retry = questions(agent)             the same for any SimAgent
thaw = freeze(node.runtime)               no call is answered until `thaw()`, as after SIGSTOP
"""

import asyncio

import msgspec
from aiohttp.test_utils import make_mocked_request

from nodeagent.config.load import load
from nodeagent.model.retry import RetryAnswer
from nodeagent.server.retry import retry_routes
from nodeagent.waiting import Live
from tests.support.config import HEADER
from tests.support.pods import NODE_NAME
from tests.support.pressure import PressureNode


def told(answer):
    evidence = (f"{each.label}: {line}" for each in answer.evidence for line in each.lines)
    return "\n".join((answer.summary, *evidence, answer.next))


def questions(agent, config=None):
    built = agent.built
    explainer = built.explainer(
        config or Live(load(["--hostname-override", NODE_NAME])), built.duties.problems
    )
    (route,) = retry_routes(explainer, built.pods.end_backoffs, built.core.journal)

    async def retry(name):
        response = await route.handler(make_mocked_request("POST", f"{route.path}?name={name}"))
        return msgspec.json.decode(response.body, type=RetryAnswer)

    return explainer.explain, retry


def freeze(runtime):
    thawed = asyncio.Event()

    def held(call):
        async def wait_and_call(*arguments):
            await thawed.wait()
            return await call(*arguments)

        return wait_and_call

    for name in ("info", "sandboxes", "containers", "images", "image_filesystems"):
        setattr(runtime, name, held(getattr(runtime, name)))
    return thawed.set


def slow_down(runtime, seconds):
    """Its status and its listings each take so long."""

    def late(call):
        async def wait_and_call(*arguments):
            await asyncio.sleep(seconds)
            return await call(*arguments)

        return wait_and_call

    for name in ("info", "sandboxes", "containers"):
        setattr(runtime, name, late(getattr(runtime, name)))


class AskedNode(PressureNode):
    def __init__(self, world, folder, *lines):
        self.drop_in = folder / "10-test.conf"
        self.drop_in.write_text(HEADER + "\n".join((*lines, "staticPodPath: /etc/kubernetes/manifests\n")))
        self.config = Live(load(["--config-dir", str(folder), "--hostname-override", NODE_NAME]))
        world.settings.replace(self.config.value.settings)
        world.files.put(self.config.value.settings.pods.resolv_conf, "")
        world.files.make_directory(self.config.value.settings.root_dir)
        super().__init__(world)

    def origin(self, number):
        return f"{self.drop_in}:{HEADER.count(chr(10)) + number}"

    async def start(self):
        await super().start()
        self.why, self.retry = questions(self, self.config)
        return self

    async def why_once(self, name, cause, within=120):
        answer = None
        for _ in range(2 * within):
            await asyncio.sleep(0.5)
            if self.view(name) and (answer := await self.why(name)).cause == cause:
                return answer
        raise AssertionError(f"never {cause}: {answer}")
