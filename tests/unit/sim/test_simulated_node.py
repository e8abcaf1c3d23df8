"""`nodeagent --simulated` changes nothing on the real machine."""

import pytest

from nodeagent.config.settings import Settings
from nodeagent.host.children import ChildFailed
from nodeagent.sim.node import simulated_seams


async def test_it_runs_no_tool_of_the_real_machine(tmp_path):
    async with simulated_seams(Settings()) as seams:
        with pytest.raises(ChildFailed, match="a simulated node does not run touch"):
            await seams.children.run_tool(("touch", str(tmp_path / "made")))
    assert not list(tmp_path.iterdir())
