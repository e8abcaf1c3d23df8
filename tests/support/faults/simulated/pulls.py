"""With credential verification: no pulled image counts as preloaded, and no record outlives its image."""

import contextlib

from msgspec.structs import replace

from nodeagent.cri.state import Image
from nodeagent.images.pull_records import DamagedRecord, PullRecords
from nodeagent.sim.registry import SimRegistry
from tests.support.faults.simulated.feature import Feature
from tests.support.faults.simulated.workload import IMAGES

_IMAGES = [Image(SimRegistry().resolve(name, None).content.id, (name,)) for name in IMAGES]


class VerifiedPulls(Feature):
    def __init__(self, node):
        pulls = replace(node.settings.pulls, verification_policy="NeverVerifyPreloadedImages")
        node.settings = replace(node.settings, pulls=pulls)
        self._node, self._records = node, PullRecords(node.host.files, node.settings.root_dir)

    def look_over(self):
        for image in _IMAGES:
            with contextlib.suppress(DamagedRecord):  # it admits nobody
                if self._node.runtime.has(image.id) and self._records.access(image, *image.tags, "") is None:
                    self._node.fail(f"{image.tags[0]} was pulled, and counts as preloaded")

    def leaked(self):
        files, folder = self._node.host.files, f"{self._records.folder}/pulled"
        records = [name for name in files.names(folder) if name[0] != "."] if files.info(folder) else []
        if len(records) > sum(self._node.runtime.has(image.id) for image in _IMAGES):
            yield "the pull record of an image that has gone is left"
