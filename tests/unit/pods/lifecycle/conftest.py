import logging

import pytest


@pytest.fixture(autouse=True)
def no_worker_fails(caplog):
    """The manager restarts a worker that raises, which would hide the fault from a test."""
    yield
    assert [
        r.exc_text or r.getMessage() for r in caplog.get_records("call") if r.levelno >= logging.ERROR
    ] == []
