"""A CRI socket that passes calls on to a lab's containerd, but answers none about one container's status."""

import threading
from concurrent.futures import ThreadPoolExecutor

import grpc

from nodeagent.cri.connection import target

SOCKET = "/run/nodeagent/stalling.sock"


class StallingRuntime(grpc.GenericRpcHandler):
    def __init__(self, lab):
        self.stalled_id = None
        self.has_stalled = threading.Event()
        self._channel = grpc.insecure_channel(target(str(lab.containerd_socket)))
        self._server = grpc.server(ThreadPoolExecutor(32), handlers=[self])
        self._server.add_insecure_port(target(str(lab.path(SOCKET))))

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop(None).wait()
        self._channel.close()

    def service(self, details):
        def answer(request, context):
            is_stalled = self.stalled_id and self.stalled_id.encode() in request
            if is_stalled and details.method.endswith("/ContainerStatus"):
                self.has_stalled.set()
                ended = threading.Event()
                if context.add_callback(ended.set):
                    ended.wait()
            try:
                return self._channel.unary_unary(details.method)(request)
            except grpc.RpcError as error:
                context.abort(error.code(), error.details())

        is_stream = details.method.endswith("/GetContainerEvents")
        return None if is_stream else grpc.unary_unary_rpc_method_handler(answer)
