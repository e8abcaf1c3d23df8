"""Wires runtime classes, image volumes, user namespaces and the check of ephemeral containers."""

from nodeagent.agent.parts import Parts
from nodeagent.pods.features.ephemeral_containers import EphemeralContainers
from nodeagent.pods.features.image_volumes import ImageVolumes
from nodeagent.pods.features.runtime_classes import RuntimeClasses
from nodeagent.pods.features.user_namespaces import UserNamespaces


def add_features(parts: Parts) -> None:
    """Call it after adding any other extension that mounts something."""
    manager, services = parts.manager, parts.services
    assert manager and services
    for checked in (parts.runtime_classes, parts.pressure):
        checked.subscribe(manager.reconsider)
    services.extensions.append(EphemeralContainers(parts.settings))
    classes = RuntimeClasses(parts.runtime_classes, services.runtime, parts.view, parts.settings)
    for feature in (classes, ImageVolumes(services), UserNamespaces(services, classes)):
        manager.add_check(feature.check)
        services.extensions.append(feature)
