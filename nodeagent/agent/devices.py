"""Wires device plugins into the agent."""

from nodeagent.agent.parts import Parts, Seams
from nodeagent.devices.discovery import Discovery
from nodeagent.devices.inventory import Inventory
from nodeagent.devices.ledger import Ledger
from nodeagent.devices.pod_resources import PodResources
from nodeagent.devices.registration import Registration
from nodeagent.pods.devices import DeviceKeeper, DeviceSetup


async def add_devices(parts: Parts, seams: Seams) -> Inventory:
    """Only an agent that acts opens sockets: beside an observer they are the kubelet's."""
    settings, journal, host = parts.settings.value, parts.journal, seams.host
    inventory = Inventory(parts.node, seams.clock, journal)
    manager, services = parts.manager, parts.services
    if manager is None or services is None:
        return inventory
    ledger = Ledger(host, journal, settings.state_dir, seams.clock.boot_id)
    await ledger.load()
    for resource in sorted(ledger.resources):
        inventory.expect(resource)
    keeper = DeviceKeeper(services, manager, inventory, ledger)
    manager.add_check(keeper.check)
    # First, so that a user namespace id-maps the mounts that a plugin adds.
    services.extensions.insert(0, DeviceSetup(services, manager, inventory, ledger, keeper))
    parts.loops |= {"devices": keeper.run, "device-grace": inventory.run}
    if settings.mode == "act":
        registration = Registration(settings.root_dir, inventory, host, journal)
        discovery = Discovery(settings.root_dir, inventory, host, journal)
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
