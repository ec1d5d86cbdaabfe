"""What keeps other sites, and other names for this machine, away from the explorer."""

import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sim.interfaces.explorer.workspace import MAX_UPLOAD_BYTES
from sim.units import SIZE

MAX_BODY_BYTES = 2_000_000  # of anything but an upload
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")  # any port, since it may be forwarded
_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "cross-origin-resource-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
}


class Guard:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refused = _refusal(scope["path"], Headers(scope=scope))
        app = JSONResponse({"error": {"message": refused[1]}}, refused[0]) if refused else self._app
        await app(scope, receive, with_headers)


def _refusal(path: str, headers: Headers) -> tuple[int, str] | None:
    host = headers.get("host", "")
    if not _OWN_HOST.fullmatch(host):
        return 403, "the explorer answers only as 127.0.0.1 or localhost"
    is_foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
    if headers.get("origin", f"http://{host}") != f"http://{host}" or (is_foreign and path != "/"):
        return 403, "the explorer answers only its own page"
    if "transfer-encoding" in headers:
        return 411, "a request must state its length"
    # An upload brings the scenario's text with it.
    limit = MAX_BODY_BYTES + (MAX_UPLOAD_BYTES if path == "/api/upload" else 0)
    if int(headers.get("content-length", 0)) > limit:
        return 413, f"this is larger than the limit of {SIZE.short(limit)}"
    return None
