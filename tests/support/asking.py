"""The whole agent on a simulated node, configured by a real drop-in, for questions about it.

node = await AskedNode(world, tmp_path, "maxPods: 1").start()    that line is at `node.origin(1)`
answer = await node.why("web")            an Explanation; `told(answer)` is all of its text
await node.why_once("web", "CrashLoop")   waits for that cause
"""

import asyncio

from nodeagent.config.load import load
from nodeagent.waiting import Live
from tests.support.config import HEADER
from tests.support.pods import NODE_NAME
from tests.support.pressure import PressureNode


def told(answer):
    evidence = (f"{each.label}: {line}" for each in answer.evidence for line in each.lines)
    return "\n".join((answer.summary, *evidence, answer.next))


class AskedNode(PressureNode):
    def __init__(self, world, folder, *lines):
        self.drop_in = folder / "10-test.conf"
        self.drop_in.write_text(HEADER + "\n".join((*lines, "staticPodPath: /etc/kubernetes/manifests\n")))
        self.config = Live(load(["--config-dir", str(folder), "--hostname-override", NODE_NAME]))
        world.settings.replace(self.config.value.settings)
        world.files.put(self.config.value.settings.pods.resolv_conf, "")
        super().__init__(world)

    def origin(self, number):
        return f"{self.drop_in}:{HEADER.count(chr(10)) + number}"

    async def start(self):
        await super().start()
        self.why = self.built.explainer(self.config).explain
        return self

    async def why_once(self, name, cause, within=120):
        answer = None
        for _ in range(2 * within):
            await asyncio.sleep(0.5)
            if self.view(name) and (answer := await self.why(name)).cause == cause:
                return answer
        raise AssertionError(f"never {cause}: {answer}")
