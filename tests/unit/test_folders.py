from nodeagent.agent.folders import NodeFolders
from tests.support.sim import simulated

ROOT_DIR = "/var/lib/kubelet"


def node_folders(world):
    world.files.make_directory(ROOT_DIR)
    return NodeFolders(world.host, world.settings.value, world.journal)


@simulated
async def test_a_hung_folder_is_named_and_costs_no_other(world):
    folders = node_folders(world)
    recover = world.host.hang(f"{ROOT_DIR}/plugins")
    await folders.check()
    assert ([problem.source for problem in folders.problems], folders.fault) == ([f"{ROOT_DIR}/plugins"], "")
    assert world.files.info(f"{ROOT_DIR}/checkpoints") and world.files.info("/var/log/pods")
    recover()
    await folders.check()
    assert folders.problems == [] and world.files.info(f"{ROOT_DIR}/plugins")
    assert world.reasons() == ["FolderProblem"]


@simulated
async def test_a_root_directory_that_begins_to_hang_is_a_fault_until_it_answers(world):
    folders = node_folders(world)
    await folders.check()
    recover = world.host.hang(ROOT_DIR)
    await folders.check()
    assert folders.fault.startswith(f"{ROOT_DIR} cannot be used (it does not answer")
    recover()
    await folders.check()
    assert (folders.fault, folders.problems) == ("", [])
