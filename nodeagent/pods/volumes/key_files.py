"""configMap and secret: a file for each key. A Secret's never touch a disk."""

from nodeagent.model.pod import KeyFiles, Volume
from nodeagent.pods.context import PodContext
from nodeagent.pods.references import DataKind, missing_item
from nodeagent.pods.volumes.atomic import FileProjection, Payload, publish
from nodeagent.pods.volumes.empty_dir import mount_memory
from nodeagent.pods.volumes.refreshed import RefreshedPlugin


class ConfigMapPlugin(RefreshedPlugin):
    field, folder = "config_map", "configmap"

    def fill(self, context: PodContext, volume: Volume, path: str) -> None:
        source = volume.config_map
        assert source
        files = key_payload(context, "configmap", source, source.default_mode)
        context.make_volume_folder(path)
        publish(context, volume.name, path, files)


class SecretPlugin(RefreshedPlugin):
    field, folder = "secret", "secret"

    def fill(self, context: PodContext, volume: Volume, path: str) -> None:
        source = volume.secret
        assert source
        files = key_payload(context, "secret", source, source.default_mode)
        mount_memory(context, path)
        publish(context, volume.name, path, files)


def key_payload(context: PodContext, kind: DataKind, source: KeyFiles, default_mode: int) -> Payload:
    found = context.references.data(kind, source)
    values = found.data | found.binary_data if found else {}
    if not source.items:
        return {key: FileProjection(value, default_mode) for key, value in values.items()}
    files = {}
    for item in source.items:
        if item.key in values:
            files[item.path] = FileProjection(
                values[item.key], default_mode if item.mode is None else item.mode
            )
        elif not source.optional:
            raise missing_item(kind, source, item.key)
    return files
