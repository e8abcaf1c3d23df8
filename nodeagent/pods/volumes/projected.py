"""projected: the files of several sources in one folder. Of two with one path, the later wins."""

from nodeagent.model.pod import ProjectedVolume
from nodeagent.pods.volumes import downward_api
from nodeagent.pods.volumes.atomic import Payload, publish
from nodeagent.pods.volumes.empty_dir import mount_memory
from nodeagent.pods.volumes.site import Site


def set_up(site: Site, name: str, path: str, source: ProjectedVolume) -> None:
    files: Payload = {}
    for projection in source.sources:
        if projection.downward_api:
            files |= downward_api.payload(site, projection.downward_api.items, source.default_mode)
    mount_memory(site, path)
    publish(site, name, path, files)
