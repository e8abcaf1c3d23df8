"""Wires runtime classes, image volumes and user namespaces."""

from nodeagent.agent.parts import Parts
from nodeagent.pods.features.image_volumes import ImageVolumes
from nodeagent.pods.features.runtime_classes import RuntimeClasses
from nodeagent.pods.features.user_namespaces import UserNamespaces


def add_features(parts: Parts) -> None:
    """Call it after adding any other extension that mounts something."""
    manager, services = parts.manager, parts.services
    assert manager and services
    classes = RuntimeClasses(parts.runtime_classes, services.runtime, parts.view, parts.settings)
    for feature in (classes, ImageVolumes(services), UserNamespaces(services, classes)):
        manager.add_check(feature.check)
        services.extensions.append(feature)
