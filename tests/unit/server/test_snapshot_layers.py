import json

from nodeagent.cri.state import Image
from nodeagent.server.snapshot_layers import layers_of
from tests.support.sim import simulated

BLOBS = "/c/io.containerd.content.v1.content/blobs/sha256"


@simulated
async def test_layers_come_from_the_manifest_of_this_image_among_those_of_an_index(world):
    def manifest(config, size):
        return {"config": {"digest": config}, "layers": [{"digest": "sha256:11", "size": size}]}

    listed = [
        {"digest": digest} for digest in ("sha256:../x", "sha256:0", "sha256:b", "sha256:c", "sha256:d")
    ]
    blobs = {"a": {"manifests": listed}, "b": [], "c": manifest("other", 5), "d": manifest("id", 7)}
    world.files.make_directory(BLOBS)
    for name, content in (blobs | {"../x": manifest("id", 9)}).items():
        world.files.put(f"{BLOBS}/{name}".replace("sha256/../", ""), json.dumps(content))
    assert layers_of(world.files, "/c", Image("id", digests=("app@sha256:a",))) == {"sha256:11": 7}
    assert layers_of(world.files, "/c", Image("id", digests=("app@sha256:e",))) == {}
