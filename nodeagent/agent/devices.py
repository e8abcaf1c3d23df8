"""Wires device plugins into the agent."""

from nodeagent.agent.parts import Parts, Seams
from nodeagent.devices.checkpoint import DeviceCheckpoint
from nodeagent.devices.inventory import DeviceInventory
from nodeagent.devices.plugin_watcher import PluginWatcher
from nodeagent.devices.pod_resources import PodResources
from nodeagent.devices.registration import RegistrationServer
from nodeagent.pods.devices import DeviceKeeper, DeviceSetup


async def add_devices(parts: Parts, seams: Seams) -> DeviceInventory:
    """Only an agent that acts opens sockets: beside an observer they are the kubelet's."""
    settings, journal, host = parts.settings.value, parts.journal, seams.host
    inventory = DeviceInventory(parts.node, seams.clock, journal)
    manager, services = parts.manager, parts.services
    if manager is None or services is None:
        return inventory
    ledger = DeviceCheckpoint(host, journal, settings.state_dir, seams.clock.boot_id)
    await ledger.load()
    for resource in sorted(ledger.resources):
        inventory.expect(resource)
    keeper = DeviceKeeper(services, manager, inventory, ledger)
    manager.add_check(keeper.check)
    # First, so that a user namespace id-maps the mounts that a plugin adds.
    services.extensions.insert(0, DeviceSetup(services, manager, inventory, ledger, keeper))
    parts.loops |= {"devices": keeper.run, "device-grace": inventory.run}
    if settings.mode == "act":
        registration = RegistrationServer(settings.root_dir, inventory, host, journal)
        discovery = PluginWatcher(settings.root_dir, inventory, host, journal)
        lister = PodResources(manager.pods, inventory, ledger, parts.settings, host, journal)
        parts.problems.append(
            lambda: [*registration.server.problems, *discovery.problems, *lister.server.problems]
        )
        parts.loops |= {
            "plugin-registration": registration.run,
            "plugin-discovery": discovery.run,
            "pod-resources": lister.run,
        }
    return inventory
