"""downwardAPI: files that tell a pod about itself."""

from collections.abc import Iterable

from nodeagent.model.pod import DownwardFile, Volume
from nodeagent.pods.context import PodContext
from nodeagent.pods.downward import field_value, resource_value
from nodeagent.pods.volumes.atomic import FileProjection, Payload, publish
from nodeagent.pods.volumes.empty_dir import mount_memory
from nodeagent.pods.volumes.refreshed import RefreshedPlugin


class DownwardApiPlugin(RefreshedPlugin):
    field, folder = "downward_api", "downward-api"

    def fill(self, context: PodContext, volume: Volume, path: str) -> None:
        source = volume.downward_api
        assert source
        files = downward_payload(context, source.items, source.default_mode)
        mount_memory(context, path)
        publish(context, volume.name, path, files)


def downward_payload(context: PodContext, items: Iterable[DownwardFile], default_mode: int) -> Payload:
    return {
        item.path: FileProjection(
            _value(context, item).encode(), default_mode if item.mode is None else item.mode
        )
        for item in items
    }


def _value(context: PodContext, item: DownwardFile) -> str:
    if item.field_ref:
        return field_value(item.field_ref.field_path, context.pod, context.node)
    if item.resource_field_ref:
        return resource_value(item.resource_field_ref, context.pod, context.node)
    raise ValueError(f"the item {item.path!r} has no content; give it a fieldRef or a resourceFieldRef")
