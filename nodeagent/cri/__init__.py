"""The Runtime seam and its gRPC client."""

import os

# Read when grpc is first imported. We only fork to exec, and grpc's fork handlers make some children fail.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
os.environ.setdefault("GRPC_VERBOSITY", "ERROR")  # or it writes to stderr each time the runtime goes away
