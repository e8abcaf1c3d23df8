"""nodeagent.testing's Lab, with what only our own tests need.

lab.call(function, *args)                    a module-level function of a test file, run inside
lab.start_registry().push("team/app:1")      see tests/support/registry.py
"""

import inspect
import os
import pickle
import sys

from nodeagent import testing
from tests.support.registry import Registry

MIB = 1 << 20
# "cri-o", or a version of containerd, that NODEAGENT_LAB_PATH leads to. It replaces all others.
OTHER_RUNTIME = os.environ.get("NODEAGENT_TEST_RUNTIME", "")
RUNTIME = "cri-o" if OTHER_RUNTIME == "cri-o" else "containerd"


class Lab(testing.Lab):
    def call(self, function, *arguments):
        """Runs a module-level function, plain or async, inside. Arguments and result are pickled."""
        call = pickle.dumps((inspect.getfile(function), function.__name__, arguments))
        answer = self.run(sys.executable, "-m", "tests.support.inside", stdin=call).stdout
        return pickle.loads(bytes.fromhex(answer))

    def start_registry(self, port=5000):
        return Registry(self, port)
