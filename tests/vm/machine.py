"""A throw-away qemu VM with no way out to the network. Commands reach it through qemu's guest agent.

with Vm(base_image(), folder) as vm:
    vm.run("systemctl is-active containerd").stdout     a shell script, as root; check=False lets it fail
    vm.write("/etc/motd", "text or bytes")
    vm.reboot()
"""

import base64
import functools
import itertools
import json
import os
import platform
import shutil
import subprocess

from nodeagent.testing import wait_until, web
from scripts.debian_packages import NO_MIRROR, debian_mirror

QEMU = "qemu-system-x86_64"
PATIENCE = 600  # seconds, for anything: emulation on a busy host is very slow
_KERNEL_OPTIONS = (
    "root=/dev/vda rw console=ttyS0 quiet noresume mitigations=off net.ifnames=0 "
    "systemd.mask=serial-getty@ttyS0.service"
)
_PACKAGE_OF = {
    QEMU: "qemu-system-x86",
    "mmdebstrap": "mmdebstrap",
    "mkfs.ext4": "e2fsprogs",
    "unshare": "util-linux",
}


def obstacles():
    found = []
    if platform.machine() != "x86_64":
        found.append("The VM test needs an x86-64 machine.")
    if os.geteuid() != 0:
        found.append("The VM test needs root, to build its image. Use sudo.")
    if not debian_mirror():
        found.append(NO_MIRROR)
    if missing := [program for program in _PACKAGE_OF if not shutil.which(program)]:
        packages = " ".join(_PACKAGE_OF[program] for program in missing)
        found.append(f"Cannot find {', '.join(missing)}. Run: sudo apt-get install {packages}")
    return found


@functools.cache
def kvm_works(image):
    """Inside another VM, /dev/kvm can open and yet run nothing. So boot as far as the lack of a disk."""
    trial = [*_qemu(image, kvm=True), "-no-reboot", "-serial", "stdio", "-append", "console=ttyS0 panic=-1"]
    try:
        done = subprocess.run(trial, stdin=subprocess.DEVNULL, capture_output=True, timeout=10)
    except subprocess.TimeoutExpired:
        return False
    return b"Unable to mount root fs" in done.stdout


def _qemu(image, kvm, cpus="2"):
    accelerator, cpu = ("kvm", "host") if kvm else ("tcg", "Nehalem")
    return [
        *(QEMU, "-accel", accelerator, "-cpu", cpu, "-smp", cpus, "-m", "2G"),
        *("-nodefaults", "-display", "none", "-nic", "none", "-kernel", image / "kernel"),
    ]


class Vm:
    def __init__(self, image, folder, cable=None, cpus="2", hardware=()):
        """Two that are given one path as their `cable` have it between their eth0.

        `cpus` is the value of qemu's -smp, and `hardware` holds further options.
        """
        self._image, self._cable, self._cpus, self._hardware = image, cable, cpus, hardware
        self._socket, self.console = folder / "guest.sock", folder / "console.log"
        self._serials = itertools.count(1)

    def __enter__(self):
        command = [
            *_qemu(self._image, kvm_works(self._image), self._cpus),
            *("-initrd", self._image / "initrd", "-serial", f"file:{self.console}"),
            *("-append", _KERNEL_OPTIONS),
            *("-drive", f"file={self._image}/disk,format=raw,if=virtio,snapshot=on"),
            *("-chardev", f"socket,id=guest,path={self._socket},server=on,wait=off"),
            *("-device", "virtio-serial", "-device", "virtio-rng-pci"),
            *("-device", "virtserialport,chardev=guest,name=org.qemu.guest_agent.0"),
            *self._hardware,
        ]
        if self._cable:
            is_first = not self._cable.exists()
            end = (
                f"stream,id=cable,addr.type=unix,addr.path={self._cable},server={'on' if is_first else 'off'}"
            )
            command += [
                "-netdev",
                end,
                "-device",
                f"virtio-net,netdev=cable,mac=52:54:00:00:00:0{int(is_first)}",
            ]
        self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        try:
            self._wait_for_boot()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def run(self, script, check=True, stdin=b""):
        __tracebackhide__ = True
        order = {"path": "/bin/bash", "arg": ["-ec", script], "capture-output": True}
        order |= {"input-data": base64.b64encode(stdin).decode()} if stdin else {}
        started = self._call("guest-exec", order)

        def ended():
            status = self._call("guest-exec-status", started)
            return status["exited"] and status

        status = wait_until(ended, f"{script!r} to end", PATIENCE)
        out, err = (base64.b64decode(status.get(f"{name}-data", "")).decode() for name in ("out", "err"))
        code = status.get("exitcode", -status.get("signal", 0))
        assert not (check and code), f"{script!r} exited with {code}:\n{out}{err}"
        return subprocess.CompletedProcess(script, code, out, err)

    def write(self, path, content):
        """Whole or not at all, so that nothing in the VM sees half a file."""
        data = content.encode() if isinstance(content, str) else content
        self.run(f"cat >/root/draft; mkdir -p {os.path.dirname(path)}; mv /root/draft {path}", stdin=data)

    def reboot(self):
        def boots():
            return self.console.read_text(errors="replace").count("reboot: Restarting system")

        before = boots()
        self.run("systemd-run --on-active=2 --timer-property=AccuracySec=1 systemctl reboot")
        wait_until(lambda: boots() > before, "the VM to go down", PATIENCE)
        self._wait_for_boot()

    def _wait_for_boot(self):
        def answers():
            assert self._process.poll() is None, "qemu has exited"
            return self._call("guest-info", {}, timeout=3)

        wait_until(answers, lambda: f"the VM to boot:\n{self.console.read_text()[-2000:]}", PATIENCE)
        state = self.run("systemctl is-system-running --wait || systemctl --failed").stdout
        assert state == "running\n", state

    def _call(self, name, arguments, timeout=PATIENCE):
        """The port may still hold answers to calls that were given up, so each call has a number."""
        serial = next(self._serials)
        with web.unix_socket(self._socket, timeout) as guest, guest.makefile("rb") as answers:
            guest.sendall(
                json.dumps({"execute": name, "arguments": arguments, "id": serial}).encode() + b"\n"
            )
            for line in answers:
                if f'"id": {serial}'.encode() in line and (answer := json.loads(line))["id"] == serial:
                    assert "return" in answer, answer
                    return answer["return"]
        raise ConnectionError("the VM is gone")
