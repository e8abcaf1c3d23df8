"""downwardAPI: files that tell a pod about itself."""

from collections.abc import Iterable

from nodeagent.model.pod import DownwardFile, DownwardVolume
from nodeagent.pods.downward import field_value, resource_value
from nodeagent.pods.volumes.atomic import FileProjection, Payload, publish
from nodeagent.pods.volumes.empty_dir import mount_memory
from nodeagent.pods.volumes.site import PodContext


def set_up(site: PodContext, name: str, path: str, source: DownwardVolume) -> None:
    files = payload(site, source.items, source.default_mode)
    mount_memory(site, path)
    publish(site, name, path, files)


def payload(site: PodContext, items: Iterable[DownwardFile], default_mode: int) -> Payload:
    return {
        item.path: FileProjection(
            _value(site, item).encode(), default_mode if item.mode is None else item.mode
        )
        for item in items
    }


def _value(site: PodContext, item: DownwardFile) -> str:
    if item.field_ref:
        return field_value(item.field_ref.field_path, site.pod, site.node)
    if item.resource_field_ref:
        return resource_value(item.resource_field_ref, site.pod, site.node)
    raise ValueError(f"the item {item.path!r} has no content; give it a fieldRef or a resourceFieldRef")
