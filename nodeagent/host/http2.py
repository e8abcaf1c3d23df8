"""One GET in HTTP/2, for a server that chooses it in the TLS handshake. Import it only then: h2 is large."""

from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.exceptions import H2Error
from h2.settings import SettingCodes, Settings
from hyperframe.exceptions import HyperframeError
from hyperframe.frame import Frame, GoAwayFrame

from nodeagent.host.http_wire import Get, Head
from nodeagent.host.probe_stream import MOST_BYTES, ProbeStream, malformed

_STREAM_ID = 1
_FRAME_HEAD = 9
_HTTP1_ONLY = ("Host", "Connection", "Proxy-Connection", "Keep-Alive", "Upgrade")
# h2's own checks refuse headers that the kubelet sends and takes.
_LENIENT = H2Configuration(validate_outbound_headers=False, validate_inbound_headers=False)


class Http2:
    """The first window, of 64 KiB, is more than a probe reads, so it needs no flow control."""

    def __init__(self, stream: ProbeStream) -> None:
        self._stream = stream
        self._h2 = H2Connection(_LENIENT)
        self._h2.local_settings = Settings(initial_values={SettingCodes.ENABLE_PUSH: 0})
        self._h2.decoder.max_header_list_size = MOST_BYTES
        self._head: Head | None = None
        self._body = bytearray()
        self._ended = False

    async def ask(self, get: Get) -> Head:
        self._h2.initiate_connection()
        self._h2.send_headers(_STREAM_ID, _request(get), end_stream=True)
        await self._stream.send(self._h2.data_to_send())
        while self._head is None:
            await self._read_frame()
        return self._head

    async def body(self, most: int) -> bytes:
        assert self._head
        while not self._ended and len(self._body) < most:
            await self._read_frame()
        size, promised = len(self._body), self._head.length
        if size < most and promised not in (None, size):
            raise malformed(f"the body has {size} bytes, and its Content-Length is {promised}")
        return bytes(self._body[:most])

    async def _read_frame(self) -> None:
        """One at a time: given several, h2 would lose a good status over a bad body."""
        try:
            opening = await self._stream.take(_FRAME_HEAD)
            frame, size = Frame.parse_frame_header(memoryview(opening))
            if size > self._h2.max_inbound_frame_size:
                raise malformed("the server chose HTTP/2, and answers with something else")
            payload = await self._stream.take(size)
            if isinstance(frame, GoAwayFrame):
                frame.parse_body(memoryview(payload))
                if frame.last_stream_id >= _STREAM_ID:
                    return  # the server will still answer, and h2 would not listen
            happened = self._h2.receive_data(opening + payload)
        except (H2Error, HyperframeError) as error:
            raise malformed(f"the HTTP/2 answer is malformed: {str(error)[:200]}") from None
        for event in happened:
            self._note(event)
        if reply := self._h2.data_to_send():
            await self._stream.send(reply)

    def _note(self, event: events.Event) -> None:
        match event:
            case events.ResponseReceived():
                self._head = _head(dict(reversed(event.headers)))
            case events.DataReceived():
                self._body += event.data
            case events.StreamEnded():
                self._ended = True
            case events.StreamReset(error_code=code) | events.ConnectionTerminated(error_code=code):
                raise malformed(f"the server dropped the request with the HTTP/2 error code {code}")


def _request(get: Get) -> list[tuple[bytes, bytes]]:
    headers = get.headers
    connection = [value.lower() for value in headers.get("Connection", [""])]
    if any(headers.get("Upgrade", ())) or connection not in ([""], ["close"], ["keep-alive"]):
        raise malformed("the server chose HTTP/2, which has no place for this Connection or Upgrade header")
    fields = [
        (":authority", headers["Host"][0]),
        (":method", "GET"),
        (":path", get.url.target),
        (":scheme", "https"),
    ]
    for name, values in headers.items():
        if name == "Cookie":
            values = [crumb for value in values for crumb in value.split(";") if crumb]
        fields += [(name, value) for value in values if name not in _HTTP1_ONLY]
    return [(name.encode(), value.encode(errors="surrogateescape")) for name, value in fields]


def _head(fields: dict[bytes, bytes]) -> Head:
    status, length = fields.get(b":status", b""), fields.get(b"content-length", b"")
    if len(status) != 3 or not status.isdigit():
        raise malformed("the HTTP/2 answer has no status")
    location = fields.get(b"location", b"").decode(errors="surrogateescape")
    return Head(int(status), location, int(length) if length.isdigit() and len(length) < 19 else None)
