"""A stand-in for the kubelet on a test node."""

import os

__version__ = "0.2.0"
KUBELET_VERSION = "v1.34.3"  # the release whose results we give

# Read when grpc is imported. Its fork handlers break child processes started beside live calls.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
