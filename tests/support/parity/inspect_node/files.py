"""Files and mounts, each as one line of text."""

import base64
import hashlib
import json
import os
import re
import stat

from nodeagent.pods.paths import RECORD_NAME

_LONGEST = 8192
_TOKEN = re.compile(rb"eyJ[\w-]+\.(eyJ[\w-]+)\.[\w-]+")
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----\n[^-]+-----END CERTIFICATE-----\n")


def tree(path, shown, depth=16, first_user=0, contents=True):
    """`shown` and the paths below it -> such as "-rw-r--r-- 0:0 the content". It follows no link."""
    try:
        found = path.lstat()
        owners = (
            number - first_user if number >= first_user else number for number in (found.st_uid, found.st_gid)
        )
        line = f"{stat.filemode(found.st_mode)} {':'.join(map(str, owners))}"
        if stat.S_ISLNK(found.st_mode):
            return {shown: f"{line} -> {path.readlink()}"}
        if stat.S_ISREG(found.st_mode) and contents:
            return {shown: f"{line} {_content(path, found.st_size)}"}
        names = os.listdir(path) if stat.S_ISDIR(found.st_mode) and depth else ()
    except FileNotFoundError:
        return {}
    entries = {shown: line}
    for name in sorted(names):
        entries |= tree(path / name, f"{shown}/{name}", depth - 1, first_user, contents)
    return entries


def _content(path, size):
    if path.name.startswith(RECORD_NAME):
        return "<the record>"
    if size > _LONGEST:
        return f"<{size} bytes>"
    data = path.read_bytes()
    if token := _TOKEN.fullmatch(data):
        return _token(json.loads(base64.urlsafe_b64decode(token[1] + b"==")))
    if path.name == "userns":  # the kubelet's record of the range that it chose
        return "<a range of IDs>"
    if path.name == "roots.pem":  # the kubelet shuffles a trust bundle on purpose
        digests = sorted(hashlib.sha256(each).hexdigest()[:8] for each in _CERTIFICATE.findall(data))
        return f"<certificates {' '.join(digests)}>{_CERTIFICATE.sub(b'', data).decode()}"
    text = data.decode(errors="backslashreplace")
    if path.name == "resolv.conf":  # and has a resolver's options in a Go map
        return re.sub(r"(?m)^options (.*)", lambda line: f"options {' '.join(sorted(line[1].split()))}", text)
    return text


def _token(claims):
    pod, seconds = claims["kubernetes.io"].get("pod"), claims["exp"] - claims["iat"]
    return f"<token of {claims['sub']} for {claims['aud']}, bound to {pod}, for {seconds} s>"


def mounts(process):
    """Mount point -> its type, options and propagation, as that folder of /proc gives them."""
    table = {}
    for line in (process / "mountinfo").read_text().splitlines():
        own, _, filesystem = line.partition(" - ")
        _, _, _, _, point, options, *peers = own.split()
        kind, _, super_options = filesystem.split()
        words = [kind, options, *(peer.partition(":")[0] for peer in peers)]
        point = re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), point)
        table[point] = " ".join(words + [super_options] * (kind == "tmpfs"))
    return table


def first_mapped_id(process):
    """Who the root of its user namespace is on the node."""
    return int((process / "uid_map").read_text().split()[1])
