"""Unpacks Debian or Ubuntu packages into a folder. Nothing is installed, removed or started."""

import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

MIRROR_VARIABLE = "NODEAGENT_DEBIAN_MIRROR"
NO_MIRROR = f"This machine's apt sources have no Debian mirror; set {MIRROR_VARIABLE} to the URL of one."
# apt keeps its state with us, and runs none of the machine's hooks: some of them start services.
_APT_CONFIG = """\
Dir::State::Lists "{state}/lists";
Dir::Cache "{state}";
Dir::Log "{state}";
Debug::NoLocking "true";
Acquire::Languages "none";
Acquire::Retries "3";
APT::Sandbox::User "root";
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
#clear APT::Update::Post-Invoke-Stats;
#clear APT::Install;
#clear AptCli::Hooks;
"""


class SetupError(Exception):
    """Says what went wrong and what to do."""


def say(message):
    print(f"setup: {message}", file=sys.stderr, flush=True)


def run(*command, **options):
    done = subprocess.run(command, text=True, capture_output=True, **options)
    if done.returncode:
        raise SetupError(f"{shlex.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def debian_mirror():
    """The one that is set, or else that of the machine's own apt sources. Empty if it is not Debian."""
    if chosen := os.environ.get(MIRROR_VARIABLE):
        return chosen
    release = platform.freedesktop_os_release()
    if release["ID"] != "debian":
        return ""
    suites = f"{release.get('VERSION_CODENAME')}|stable|testing|unstable|sid"
    found = re.search(rf"^'(\S+)/dists/({suites})/InRelease'", run("apt-get", "update", "--print-uris"), re.M)
    return found[1] if found else ""


class Archive:
    """Packages from the machine's own apt sources, or from the sources.list line given."""

    def __init__(self, folder, source=""):
        self.root = folder / "root"
        self._state = folder / "apt"
        self._source = source
        self._updated = False

    def unpack(self, packages):
        self._update(packages)
        say(f"fetching {', '.join(packages)}; unpacking into {self.root}")
        with tempfile.TemporaryDirectory(dir=self._state) as downloads:
            run(*self._apt_get(), "download", *packages, cwd=downloads)
            for package in Path(downloads).glob("*.deb"):
                run("dpkg-deb", "--extract", package, self.root)

    def absent_libraries(self, packages):
        """The libraries that these packages need and the machine lacks."""
        self._update(packages)
        plan = run(*self._apt_get(), "--simulate", "--no-install-recommends", "install", *packages)
        # An upgrade has its old version in brackets here; the installed library is left to do its job.
        return re.findall(r"^Inst (lib(?!js-)\S+) \(", plan, re.MULTILINE)

    def offers(self, package):
        self._update([package])
        query = [*self._apt_get(), "--print-uris", "download", package]
        return subprocess.run(query, capture_output=True).returncode == 0

    def find(self, name):
        places = (self.root / folder / name for folder in ("usr/bin", "usr/sbin", "bin", "sbin"))
        found = next((place for place in places if place.is_file()), None)
        if not found:
            raise SetupError(f"the packages unpacked in {self.root} hold no program {name}")
        return found

    def expose(self, program, link, arguments=(), variables=None):
        """Makes `link` run an unpacked program, through a wrapper if it needs more than its own file.

        `variables` maps a name to a list of folders. Paths stay relative, so the checkout can be moved.
        """
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        variables = dict(variables or {})
        if "not found" in subprocess.run(["ldd", program], text=True, capture_output=True).stdout:
            variables["LD_LIBRARY_PATH"] = [
                *self.root.glob("lib/*-linux-*"),
                *self.root.glob("usr/lib/*-linux-*"),
            ]
        if not variables and not arguments:
            link.symlink_to(os.path.relpath(program, link.parent))
            return

        def in_shell(path):
            return '"${0%/*}"/' + shlex.quote(os.path.relpath(path, link.parent))

        exports = [f"export {name}={':'.join(map(in_shell, folders))}" for name, folders in variables.items()]
        command = f'exec {in_shell(program)} {shlex.join(arguments)} "$@"'
        link.write_text("\n".join(["#!/bin/sh", *exports, command, ""]))
        link.chmod(0o755)

    def _apt_get(self):
        return ["apt-get", "--quiet", "--config-file", self._state / "apt.conf"]

    def _update(self, packages):
        if self._updated:
            return
        if not shutil.which("apt-get"):
            raise SetupError(
                f"this is not Debian or Ubuntu: install the equivalents of {', '.join(packages)}"
            )
        (self._state / "lists" / "partial").mkdir(parents=True, exist_ok=True)
        config = _APT_CONFIG.format(state=self._state)
        if self._source:
            (self._state / "sources.list").write_text(f"{self._source}\n")
            config += f'Dir::Etc::SourceList "{self._state}/sources.list";\nDir::Etc::SourceParts "-";\n'
        (self._state / "apt.conf").write_text(config)
        say(f"fetching apt's package lists into {self._state}")
        try:
            run(*self._apt_get(), "update")
        except SetupError as error:
            # One broken third-party source need not matter; a package that is really missing fails later.
            say(f"going on, although {error}")
        self._updated = True
