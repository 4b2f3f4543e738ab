"""Faults for `ApiServer.intercept`."""

import asyncio

from aiohttp import web

from tests.support.api_storage import StatusError


def refuse(code, message="refused by the test"):
    async def fault(request):
        raise StatusError(code, message)

    return fault


def throttle(retry_after=0):
    async def fault(request):
        text = "Too many requests, please try again later.\n"
        return web.Response(status=429, text=text, headers={"Retry-After": str(retry_after)})

    return fault


async def hang_up(request):
    request.http.transport.close()
    return web.Response(status=499)


def applied_then(fault):
    """The write takes effect, and the reply hides that."""

    async def apply_first(request):
        request.apply()
        return await fault(request)

    return apply_first


def after(action, fault=None):
    """Calls `action()` between the request's arrival and its handling."""

    async def act_first(request):
        action()
        return await fault(request) if fault else None

    return act_first


class Hold:
    """Keeps requests waiting until `release`. One whose client gives up is dropped."""

    def __init__(self):
        self.requests = []
        self._released = asyncio.Event()

    async def __call__(self, request):
        self.requests.append(request)
        await self._released.wait()

    def release(self):
        self._released.set()
