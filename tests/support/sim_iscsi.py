"""A simulated node with open-iscsi, the tools for disks, and a target.

node = await IscsiNode(world).start()
node.run("web", disk()); await node.until("web")
node.storage.calls                                 each tool's command line
node.storage.answers["blkid"] = ChildFailed(...)   by a word of the command line; bytes are its output
"""

import asyncio
import itertools
import re
from collections import defaultdict
from functools import partial
from types import SimpleNamespace

from nodeagent.host.children import ChildFailed
from nodeagent.pods.volumes.iscsi.sysfs import CONNECTIONS, SESSIONS
from nodeagent.waiting import CANCEL_PATIENCE
from tests.support.sim import until
from tests.support.sim_cluster import NODE_PATH, PODS, gone
from tests.support.sim_csi import CsiNode

IQN, PORTAL = "iqn.2001-04.com.example:a", "10.0.0.1:3260"
_TOOLS = ("iscsiadm", "blkid", "head", "fsck", "mkfs.ext4", "mkfs.xfs", "mount", "multipath")


def disk(**more):
    return {"iscsi": {"targetPortal": "10.0.0.1", "iqn": IQN, "lun": 1} | more}


class SimStorage:
    def __init__(self, world, children):
        self._files, self._mounts, self._numbers = world.files, world.host.mounts, itertools.count(1)
        self.luns = defaultdict(self._new_lun)
        self.sessions, self.records, self.interfaces, self.devices = {}, {}, set(), {}
        self.calls, self.answers, self.password, self.has_multipath = [], {}, None, False
        self.is_cut_off = False
        children.installed |= {tool: partial(self._run, tool) for tool in _TOOLS}
        self._overwrite, world.files.overwrite = world.files.overwrite, self._written

    def ran(self, word):
        return [call for call in self.calls if word in call]

    def log_in(self, portal=PORTAL, interface="default", iqn=IQN):
        files, number = self._files, next(self._numbers)
        self.sessions[number], (address, port) = (iqn, portal, interface), portal.rsplit(":", 1)
        files.put(f"{SESSIONS}/session{number}/targetname", f"{iqn}\n")
        files.put(f"{SESSIONS}/session{number}/ifacename", f"{interface}\n")
        files.put(f"{CONNECTIONS}/connection{number}:0/persistent_address", f"{address.strip('[]')}\n")
        files.put(f"{CONNECTIONS}/connection{number}:0/persistent_port", f"{port}\n")
        files.make_directory(home := f"/sys/devices/host{number}/session{number}")
        files.link(home, f"{SESSIONS}/session{number}/device")
        return number

    def scan(self, number, lun):
        if (name := f"sd{number}x{lun}") not in self.devices:
            self._files.make_directory(f"{self._unit(number, lun)}/block/{name}")
            self._add_device(name, number, lun)
            if self.has_multipath:
                self._files.put(f"/sys/block/dm-{lun}/dm/uuid", "mpath-1\n")
                self._files.put(f"/sys/block/{name}/holders/dm-{lun}", "")
                self._add_device(f"dm-{lun}", number, lun)

    def mount(self, lun, path):
        self._files.make_directory(path)
        self._mounts.mount_volume(self.luns[lun].top, path)

    def _new_lun(self):
        top = self._mounts.new_volume(1 << 20, False)
        return SimpleNamespace(
            top=top, device=self._mounts._tree.new_entry("block", top.disk, 0o660), type=""
        )

    def _unit(self, number, lun):
        return f"/sys/devices/host{number}/session{number}/target{number}:0:0/{number}:0:0:{lun}"

    def _add_device(self, name, number, lun):
        if name not in self.devices:
            self.devices[name] = number, lun
            self._files.put(f"/dev/{name}", "")
            self._mounts.mount_volume(self.luns[lun].device, f"/dev/{name}")

    def _remove_device(self, name):
        self._mounts.unmount(f"/dev/{name}")
        self._files.remove(f"/dev/{name}")
        return self.devices.pop(name)

    def _written(self, path, data, mode=0o644):
        if found := re.fullmatch(r"/sys/class/scsi_host/host(\d+)/scan", path):
            if (lun := int(data.split()[2])) < 10:
                self.scan(int(found[1]), lun)
        elif found := re.fullmatch(r"/sys/block/(\w+)/device/delete", path):
            self._files.remove(self._unit(*self._remove_device(found[1])))
        else:
            self._overwrite(path, data, mode)

    async def _run(self, tool, arguments, stdin, variables):
        self.calls.append(call := [tool, *arguments])
        await asyncio.sleep(0.1)
        answer = next((self.answers[word] for word in call if word in self.answers), None)
        if isinstance(answer, ChildFailed):
            raise answer
        if answer is None:
            answer = self._iscsiadm(arguments) if tool == "iscsiadm" else self._on_device(tool, arguments)
        if self.is_cut_off:
            await asyncio.Event().wait()
        return answer or b""

    def _iscsiadm(self, words):
        options = dict(itertools.pairwise(words))
        if "--logout" in words:
            del self.sessions[number := int(options["-r"])]
            self._files.remove(f"{SESSIONS}/session{number}")
        elif options["-m"] == "iface":
            {"new": self.interfaces.add, "delete": self.interfaces.discard}.get(options["-o"], str)(
                options["-I"]
            )
            return b"iface.iscsi_ifacename = default\niface.transport_name = tcp\niface.hwaddress = <empty>\n"
        elif options["-I"] not in ("default", *self.interfaces):
            raise ChildFailed("iscsiadm: Could not read iface info", 6)
        elif (key := (options["-T"], options["-p"].partition(",")[0], options["-I"])) and "new" in words:
            self.records[key] = {}
        elif key not in self.records:
            raise ChildFailed("iscsiadm: No records found", 21)
        elif "delete" in words:
            del self.records[key]
        elif "update" in words:
            self.records[key] |= {
                words[at + 1]: words[at + 3] for at, word in enumerate(words) if word == "-n"
            }
        elif (given := self.records[key].get("node.session.auth.password")) != self.password:
            raise ChildFailed("Could not log into all portals", 24, f"authorization failure\nwith {given}")
        else:
            self.log_in(key[1], key[2], key[0])
        return b""

    def _on_device(self, tool, words):
        if tool == "mount" and "-t" not in words:
            return self._mounts.mount_volume(self._mounts._tree.locate(words[-2]).existing(), words[-1])
        name = next(word for word in words if word.startswith("/dev/")).removeprefix("/dev/")
        lun = self.luns[self.devices[name][1]]
        if tool == "blkid" and not lun.type:
            raise ChildFailed("blkid exited with status 2", 2)
        if tool.startswith("mkfs."):
            assert not lun.type, "a filesystem was formatted over"
            lun.type = tool.removeprefix("mkfs.")
        elif tool == "mount":
            if lun.type != words[1]:
                raise ChildFailed("mount: wrong fs type", 32)
            lun.top.disk.read_only = "ro" in words[-3].split(",")
            self._mounts.mount_volume(lun.top, words[-1])
        elif tool == "multipath":
            self._remove_device(name)
        return bytes(int(words[1])) if tool == "head" else b""


class IscsiNode(CsiNode):
    def __init__(self, world, attaches=True):
        super().__init__(world)
        self.storage = SimStorage(world, self._seams["children"])
        if attaches:
            world.start(self._control())

    def attach(self):
        """What the attach/detach controller does."""
        attached = [{"name": name, "devicePath": ""} for name in self.in_use()]
        if attached != self.api.get(NODE_PATH)["status"].get("volumesAttached", []):
            self.api.patch(f"{NODE_PATH}/status", {"status": {"volumesAttached": attached}})

    async def kill(self):
        """The tool that runs does its work, and the agent never hears of it."""
        self.storage.is_cut_off = True
        await self.stop()
        await asyncio.sleep(CANCEL_PATIENCE + 1)
        self.storage.is_cut_off = False

    async def delete(self, name):
        self.api.delete(f"{PODS}/{name}")
        await gone(self.api, name)

    async def failure(self, reason="FailedMount"):
        return (await until(lambda: self.messages(reason)))[-1]

    async def until_clean(self):
        storage = self.storage
        kept = (storage.sessions, storage.records, storage.interfaces, storage.devices)
        await until(lambda: not (any(kept) or self.in_use() or self.leftovers()))

    def path(self, name):
        return self.process(name).config.mounts[0].host_path

    async def _control(self):
        while True:
            await asyncio.sleep(1)
            if self.api.get(NODE_PATH):
                self.attach()
