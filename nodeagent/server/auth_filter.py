"""Finds out who is calling, and lets through what `access` and the cluster allow."""

import re
import ssl
import time
from http import HTTPStatus

from aiohttp import web
from msgspec.structs import replace

from nodeagent.config.settings import ServerSettings
from nodeagent.model.caller import ANONYMOUS, Caller, Reviewer, ReviewFailed
from nodeagent.server.access import UNAUTHORIZED, Attempt, Denial, Listener, decide, subresources, verb

_TOKEN = re.compile(r"[!-~]+")


class _Denied(Exception):
    def __init__(self, denial: Denial) -> None:
        self.denial = denial


class AuthFilter:
    def __init__(self, listener: Listener, settings: ServerSettings, reviewer: Reviewer | None) -> None:
        self._listener, self._settings, self._reviewer = listener, settings, reviewer

    async def check(self, request: web.Request, path: str) -> Denial | None:
        """None lets the request through. `path` is that of the route."""
        attempt = Attempt(
            self._listener,
            path,
            upgrade="Upgrade" in request.headers,
            origin=request.headers.get("Origin", ""),
            host=request.headers.get("Host", ""),
        )
        if self._listener != "tls":
            return decide(attempt, self._settings)
        try:
            caller = _certificate_holder(request) or await self._token_holder(request)
        except _Denied as denied:
            return denied.denial
        denial = decide(replace(attempt, caller=caller), self._settings)
        if denial or not self._settings.access_review:
            return denial
        return await self._authorize(
            caller or ANONYMOUS, verb(request.method, path), subresources(path, self._settings)
        )

    async def _token_holder(self, request: web.Request) -> Caller | None:
        """Whoever shows a bad token does not pass for anonymous."""
        scheme, _, token = request.headers.get("Authorization", "").strip().partition(" ")
        if scheme.lower() != "bearer" or not token or not self._settings.token_review:
            return None
        try:
            caller = await self._cluster().authenticate(token) if _TOKEN.fullmatch(token) else None
        except ReviewFailed as failure:
            message = f"Unauthorized: the token cannot be checked: {failure}"
            raise _Denied(Denial(HTTPStatus.UNAUTHORIZED, message)) from None
        if caller is None:
            raise _Denied(UNAUTHORIZED)
        return caller

    async def _authorize(self, caller: Caller, action: str, any_of: tuple[str, ...]) -> Denial | None:
        asked = f"(user={caller.user}, verb={action}, resource=nodes, subresource(s)=[{' '.join(any_of)}])"
        try:
            for subresource in any_of:
                if await self._cluster().authorize(caller, action, subresource):
                    return None
        except ReviewFailed as failure:
            return Denial(HTTPStatus.INTERNAL_SERVER_ERROR, f"Authorization error {asked}: {failure}")
        return Denial(HTTPStatus.FORBIDDEN, f"Forbidden {asked}")

    def _cluster(self) -> Reviewer:
        if self._reviewer is None:
            raise ReviewFailed("this agent has no API server to ask")
        return self._reviewer


def _certificate_holder(request: web.Request) -> Caller | None:
    """The handshake has verified any certificate against clientCAFile, but a connection can outlive it."""
    certificate = request.get_extra_info("peercert")
    if not certificate:
        return None
    if ssl.cert_time_to_seconds(certificate["notAfter"]) < time.time():
        raise _Denied(UNAUTHORIZED)
    subject = [pair for part in certificate["subject"] for pair in part]
    groups = [value for name, value in subject if name == "organizationName"]
    user = dict(subject).get("commonName")
    return Caller(user, (*groups, "system:authenticated")) if user else None
