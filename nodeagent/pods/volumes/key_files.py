"""configMap and secret: a file for each key. A Secret's never touch a disk."""

from nodeagent.model.pod import ConfigMapVolume, KeyFiles, SecretVolume
from nodeagent.pods.references import DataKind, missing_key
from nodeagent.pods.volumes.atomic import FileProjection, Payload, publish
from nodeagent.pods.volumes.empty_dir import mount_memory
from nodeagent.pods.volumes.site import PodContext


def set_up_config_map(site: PodContext, name: str, path: str, source: ConfigMapVolume) -> None:
    files = payload(site, "configmap", source, source.default_mode)
    site.make_volume_folder(path)
    publish(site, name, path, files)


def set_up_secret(site: PodContext, name: str, path: str, source: SecretVolume) -> None:
    files = payload(site, "secret", source, source.default_mode)
    mount_memory(site, path)
    publish(site, name, path, files)


def payload(site: PodContext, kind: DataKind, source: KeyFiles, default_mode: int) -> Payload:
    found = site.supplies.data(kind, source)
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
            raise missing_key(kind, source, item.key)
    return files
