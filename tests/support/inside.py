"""The far end of Lab.call: reads a pickled call on stdin, and writes its pickled result in hex."""

import asyncio
import inspect
import pickle
import runpy
import sys
from contextlib import redirect_stdout

if __name__ == "__main__":
    file, name, arguments = pickle.load(sys.stdin.buffer)
    with redirect_stdout(sys.stderr):
        result = runpy.run_path(file)[name](*arguments)
        if inspect.iscoroutine(result):
            result = asyncio.run(result)
    print(pickle.dumps(result).hex())
