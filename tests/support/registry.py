"""Debian's docker-registry on a lab's loopback, where containerd accepts plain HTTP.

registry = lab.start_registry()
image = registry.push("team/app:1", user="65534")    the keywords of nodeagent.lab.images.build
image.name, image.id                                 "localhost:5000/team/app:1", "sha256:..."
registry.process.stop(), registry.start()            what was pushed is kept
registry.serve_with_login()                          also on PRIVATE_PORT, for "puller" with PASSWORD
lab.log("registry")                                  one line for each request
"""

from urllib.parse import urlsplit

from nodeagent.lab import images
from nodeagent.testing import wait_until
from tests.support.machine import require_program

PASSWORD = "open-sesame"
_PASSWORD_BCRYPT = "$2b$04$mIe/9aHRUTQm/xPJGqvWI.OTDRdbVk111COnly9rW.IBSqejkaQR2"
PRIVATE_PORT = 5001


class Registry:
    def __init__(self, lab, port):
        self.lab, self.port = lab, port
        self.address = f"localhost:{port}"
        self.start()

    def start(self):
        self.process = self._serve(self.port, 200)

    def serve_with_login(self):
        self.lab.write("/etc/registry.htpasswd", f"puller:{_PASSWORD_BCRYPT}\n")
        self._serve(PRIVATE_PORT, 401, auth={"htpasswd": {"realm": "lab", "path": "/etc/registry.htpasswd"}})

    def _serve(self, port, status_when_up, **sections):
        config = f"/etc/registry-{port}.yaml"
        storage = {"filesystem": {"rootdirectory": str(self.lab.folder / f"registry-{self.port}")}}
        sections |= {"log": {"level": "error"}, "storage": storage, "http": {"addr": f"127.0.0.1:{port}"}}
        self.lab.write(config, {"version": "0.1", **sections})
        process = self.lab.spawn(require_program("docker-registry"), "serve", config, log="registry")
        wait_until(lambda: self.lab.get(port, "/v2/").status == status_when_up, "the registry to answer")
        return process

    def push(self, reference, **build_options):
        repository, _, tag = reference.partition(":")
        image = images.build(f"{self.address}/{reference}", **build_options)
        for blob in (*image.layers, image.config):
            upload = urlsplit(self._send("POST", f"/v2/{repository}/blobs/uploads/").headers["Location"])
            self._send("PUT", f"{upload.path}?{upload.query}&digest={images.digest(blob)}", blob)
        self._send(
            "PUT", f"/v2/{repository}/manifests/{tag or 'latest'}", image.manifest, images.MANIFEST_TYPE
        )
        return image

    def _send(self, method, path, body=b"", content_type="application/octet-stream"):
        answer = self.lab.get(
            self.port, path, method=method, body=body, headers={"Content-Type": content_type}
        )
        assert answer.status in (201, 202), f"{method} {path}: {answer.status} {answer.text}"
        return answer
