"""The reason with which clean-up fails."""

from nodeagent.pods.setup.teardown import CLEANUP_FAILED

__all__ = ["CLEANUP_FAILED"]
