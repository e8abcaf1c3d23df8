"""A caller that fails the handshake gets no answer to explain it, so the log must."""

import ssl

import pytest

from nodeagent.testing import web


async def test_each_cause_is_logged_once(site, caplog):
    old = web.unverified_tls()
    old.maximum_version = ssl.TLSVersion.TLSv1_2
    async with site.server(tls_min_version="VersionTLS13"):
        for _ in range(3):
            with pytest.raises((ssl.SSLError, ConnectionError)):
                await site.handshake(old)
    (message,) = [each for each in caplog.messages if "TLS handshake error" in each]
    assert "127.0.0.1" in message and "unsupported protocol" in message
