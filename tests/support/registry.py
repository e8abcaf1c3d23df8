"""Debian's docker-registry on a lab's loopback, where containerd accepts plain HTTP.

registry = lab.start_registry()
image = registry.push("team/app:1", user="65534")    the keywords of nodeagent.lab.images.build
image.name, image.id                                 "localhost:5000/team/app:1", "sha256:..."
registry.process.stop(), registry.start()            what was pushed is kept
lab.log("registry")                                  one line for each request
"""

from urllib.parse import urlsplit

from nodeagent.lab import images
from tests.support.machine import require_program
from tests.support.waiting import wait_until


class Registry:
    def __init__(self, lab, port):
        self.lab, self.port = lab, port
        self.address = f"localhost:{port}"
        self.start()

    def start(self):
        config = f"/etc/registry-{self.port}.yaml"
        storage = {"filesystem": {"rootdirectory": str(self.lab.folder / f"registry-{self.port}")}}
        http = {"addr": f"127.0.0.1:{self.port}"}
        self.lab.write(
            config, {"version": "0.1", "log": {"level": "error"}, "storage": storage, "http": http}
        )
        self.process = self.lab.spawn(require_program("docker-registry"), "serve", config, log="registry")
        wait_until(lambda: self.lab.get(self.port, "/v2/").status == 200, "the registry to answer")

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
