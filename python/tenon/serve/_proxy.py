"""Puts the failures of Ray's HTTP proxy in the protocol's form, so that clients can show them."""

from starlette.middleware import Middleware
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_LOST = "the replica died or failed before it answered\n  send the request again"


class _JsonErrors:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not scope["path"].startswith("/v2/models/"):
            return await self._app(scope, receive, send)
        # The proxy gives no response at all for a replica that it has lost.
        status, words, is_passed = 503, b"", False

        async def relay(message: Message) -> None:
            nonlocal status, words, is_passed
            if message["type"] == "http.response.start":
                status = message["status"]
                is_passed = (
                    status < 400 or (b"content-type", b"application/json") in message["headers"]
                )
            if is_passed:
                await send(message)
            else:
                words += message.get("body", b"")

        await self._app(scope, receive, relay)
        if not is_passed:
            error = words.decode(errors="replace") or _LOST
            await JSONResponse({"error": error}, status)(scope, receive, send)
        return None


def middlewares() -> list[Middleware]:
    return [Middleware(_JsonErrors)]
