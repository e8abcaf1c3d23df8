"""A server on a lab's loopback that notes how each connection begins, and can pass it on."""

import asyncio
import contextlib
import sys

from nodeagent.lab import ports
from nodeagent.testing import wait_until


def listen(lab, port, onward=0):
    """Returns its process. `lab.log(f"port-{port}")` has a line for each connection."""
    process = lab.spawn(sys.executable, "-m", __name__, str(port), str(onward), log=f"port-{port}")
    wait_until(lambda: ports.connect(lab.pid, port, timeout=5).close() is None, "the listener", 60)
    return process


def heard(lab, port):
    """The first bytes of each connection."""
    return [bytes.fromhex(line) for line in lab.log(f"port-{port}").split("\n")[:-1] if line]


async def _copy(source, target):
    with contextlib.suppress(OSError), contextlib.closing(target):
        while data := await source.read(1 << 16):
            target.write(data)


async def _main(port, onward):
    async def serve(reader, writer):
        with contextlib.suppress(OSError), contextlib.closing(writer):
            first = await reader.read(1 << 16)
            print(first.hex(), flush=True)
            if onward:
                back_reader, back_writer = await asyncio.open_connection(ports.LOOPBACK, onward)
                back_writer.write(first)
                await asyncio.gather(_copy(reader, back_writer), _copy(back_reader, writer))

    await (await asyncio.start_server(serve, ports.LOOPBACK, port)).serve_forever()


if __name__ == "__main__":
    asyncio.run(_main(*map(int, sys.argv[1:])))
