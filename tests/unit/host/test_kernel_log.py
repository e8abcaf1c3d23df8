"""The kernel's log, with a pipe in its place."""

import asyncio
import os

import pytest

from nodeagent.host.kernel_log import system_oom_victims
from nodeagent.host.seam import OomVictim

HEAD = "oom-kill:constraint=CONSTRAINT_NONE,nodemask=(null),cpuset=/,mems_allowed=0"
RECORDS = f"""\
6,1,100,-;cni0: port 1(veth1) entered blocking state
 SUBSYSTEM=net
6,2,200,-;{HEAD},oom_memcg=/kubepods/pod1,task_memcg=/kubepods/pod1/c,task=limited,pid=7,uid=0
14,3,300,-;{HEAD},global_oom,task_memcg=/,task=written by a program,pid=8,uid=0
6,4,400,-;{HEAD},global_oom,task_memcg=/system.slice,task=a b,pid=9,uid=1000
"""


def test_only_the_kernels_kills_for_the_whole_machine_are_reported(tmp_path):
    os.mkfifo(path := tmp_path / "kmsg")

    async def follow(writer):
        victims = system_oom_victims(str(path), pause=0)
        os.write(writer, RECORDS.encode())
        first = await anext(victims)
        os.write(writer, f"6,5,500,-;{HEAD},global_oom,task_memcg=/,task=later,pid=10,uid=0\n".encode())
        return first, await anext(victims)

    with open(path, "r+b", buffering=0) as pipe:
        found = asyncio.run(asyncio.wait_for(follow(pipe.fileno()), 30))
    assert found == (OomVictim("a b", 9), OomVictim("later", 10))


async def test_a_console_in_its_place_is_not_read():
    controller, console = os.openpty()
    try:
        with pytest.raises(OSError, match="terminal"):
            await asyncio.wait_for(anext(system_oom_victims(os.ttyname(console))), 5)
    finally:
        os.close(controller)
        os.close(console)
