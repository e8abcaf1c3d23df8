import logging

import pytest

from tests.support.sim_agent import SimAgent
from tests.support.status_rules import StatusAudit


@pytest.fixture(autouse=True)
def no_worker_fails(caplog):
    """The manager restarts a worker that raises, which would hide the fault from a test."""
    yield
    assert [
        r.exc_text or r.getMessage() for r in caplog.get_records("call") if r.levelno >= logging.ERROR
    ] == []


@pytest.fixture(autouse=True)
def every_status_follows_the_rules(monkeypatch):
    audit, start = StatusAudit(), SimAgent.start

    async def audited(agent):
        await start(agent)
        audit.follow(agent.core.manager)
        return agent

    monkeypatch.setattr(SimAgent, "start", audited)
    yield
    assert audit.faults == []
