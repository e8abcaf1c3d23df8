"""The first process of a lab: `python -m nodeagent.lab.init FOLDER`.

It makes the namespaces, furnishes them, reports its host PID on stdout, and lives until its stdin closes.
The owner holds the other end, so however the owner dies, the kernel then ends every process of the lab,
which releases its mounts, loop devices and network.
"""

import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from nodeagent.lab import blueprint, cgroups, kernel
from nodeagent.lab.blueprint import Blueprint, Options
from nodeagent.lab.folder import read_blueprint


def _run(*command: str | Path) -> None:
    subprocess.run(command, check=True, stdin=subprocess.DEVNULL, stdout=sys.stderr)


def _mount_kernel_views(tree: cgroups.LabCgroups) -> None:
    kernel.mount("proc", "/proc", "proc")
    kernel.detach("/sys")
    kernel.mount("sysfs", "/sys", "sysfs")
    cgroups.mount_inside(tree)


def _mount_private_folders(folder: Path, options: Options) -> None:
    kernel.mount("tmpfs", "/run", "tmpfs", options="mode=755")
    cached = ["/var/cache"] * (options.runtime == "cri-o")  # it keeps aliases of short image names there
    # Overlays let us make mount points and replace files without writing to the host's folders.
    for covered in filter(os.path.isdir, ("/etc", "/var/lib", "/usr/libexec", *cached)):
        upper, work = (Path("/run/lab", covered[1:], part) for part in ("upper", "work"))
        upper.mkdir(parents=True)
        work.mkdir()
        layers = f"lowerdir={covered},upperdir={upper},workdir={work}"
        kernel.mount("overlay", covered, "overlay", options=layers)
    for private in map(Path, options.private_folders):
        backing = folder / private.relative_to("/")
        backing.mkdir(parents=True)
        # A host may have moved this folder elsewhere; /var/log has no overlay above it.
        if private.is_symlink() and private != Path("/var/log"):
            private.unlink()
        private.mkdir(exist_ok=True)
        kernel.mount(backing, private, flags=kernel.BIND)


def _mount_disk(image: Path, target: Path, size: int) -> None:
    with image.open("wb") as file:
        file.truncate(size)
    _run("mkfs.ext4", "-q", "-m0", "-Tdefault", image)
    target.mkdir(exist_ok=True)
    _run("mount", "-o", "loop", image, target)  # such a loop device is freed with its mount
    (target / "lost+found").rmdir()


def _write_files(plan: Blueprint) -> None:
    Path(blueprint.MANIFESTS).mkdir()
    for name, text in blueprint.files(plan).items():
        path = Path(name)
        path.parent.mkdir(exist_ok=True)
        path.unlink(missing_ok=True)  # resolv.conf is often a symlink
        path.write_text(text)
        if text.startswith("#!"):
            path.chmod(0o755)


def _connect_network(options: Options) -> None:
    """An interface with a default route, as a node has. Both its ends are in the lab: nothing gets out."""
    steps = [
        "link set lo up",
        "link add eth0 type veth peer name nowhere0",
        "link set nowhere0 up",
        "link set eth0 up",
        f"address add {options.addresses[0]}/24 dev eth0",
        "route add default dev eth0",
    ]
    if options.dual_stack:
        steps += [f"address add {options.addresses[1]}/64 dev eth0 nodad", "route add ::/0 dev eth0"]
    for step in steps:
        _run("ip", *step.split())


def _furnish(folder: Path, plan: Blueprint) -> None:
    kernel.unshare(kernel.NEW_MOUNT | kernel.NEW_NET | kernel.NEW_UTS | kernel.NEW_IPC)
    kernel.mount("none", "/", flags=kernel.RECURSIVE | kernel.PRIVATE)
    socket.sethostname(plan.options.hostname)
    _mount_kernel_views(plan.cgroups)
    _mount_private_folders(folder, plan.options)
    for target, size in plan.options.disks.items():
        _mount_disk(folder / f"{Path(target).name}.ext4", Path(target), size)
    # Cut off from the host above; shared again now, for mount propagation between the node and its pods.
    kernel.mount("none", "/", flags=kernel.RECURSIVE | kernel.SHARED)
    _write_files(plan)
    _connect_network(plan.options)


def _free_loop_devices() -> None:
    """Those of volumes would outlast the lab. One that is in use goes with its last user."""
    for name in Path("/sys/block").glob("loop*/loop/backing_file"):
        with suppress(OSError, subprocess.CalledProcessError):
            if (backing := name.read_text().removesuffix("\n")).startswith("/var/lib/kubelet/"):
                # Another lab's may have the same path. This goes by the file itself.
                ours = subprocess.check_output(
                    ("losetup", "--noheadings", "--output=NAME", "--associated", backing)
                )
                if (device := f"/dev/{name.parts[3]}") in ours.decode().split():
                    _run("losetup", "--detach", device)


def main(folder: Path) -> int:
    os.umask(0o022)
    plan = read_blueprint(folder)
    cgroups.enter(plan.cgroups, plan.options.memory)
    kernel.unshare(kernel.NEW_PID)
    if first_process := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(first_process, 0)[1])
    host_pid = os.readlink("/proc/self")
    _furnish(folder, plan)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel then reaps orphans for us
    print(host_pid, flush=True)  # noqa: T201 (to the owner, not to a user)
    sys.stdin.read()
    cgroups.thaw_inside()
    _free_loop_devices()
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main(Path(sys.argv[1])))
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
