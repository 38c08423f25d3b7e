"""Resolving a name once, and deciding whether a stranger may send us there."""

import asyncio
import contextlib
import ipaddress
import socket
import threading
from collections.abc import Awaitable, Callable

from mcpwatch.model import ReadError, Reason

Resolver = Callable[[str], Awaitable[list[str]]]

_NAT64 = ipaddress.IPv6Network("64:ff9b::/96")
_GLOBAL_UNICAST = ipaddress.IPv6Network("2000::/3")
# `is_global` passes these on some Python versions. The last is Azure's host agent, reachable from every VM.
_NOT_PUBLIC = tuple(map(ipaddress.IPv4Network, ("192.0.0.0/24", "192.88.99.0/24", "168.63.129.16/32")))


def is_public(address: str) -> bool:
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):
        inside = ip.ipv4_mapped or ip.sixtofour or (ipaddress.IPv4Address(int(ip) % 2**32) if ip in _NAT64 else None)
        return is_public(str(inside)) if inside else ip in _GLOBAL_UNICAST and ip.is_global
    return ip.is_global and not ip.is_multicast and not any(ip in network for network in _NOT_PUBLIC)


async def system_resolver(host: str) -> list[str]:
    """Each look-up gets a thread of its own: one that hangs keeps its thread, and would starve a pool."""
    loop = asyncio.get_running_loop()
    future: asyncio.Future[list[str] | Exception] = loop.create_future()

    def look_up() -> None:
        outcome: list[str] | Exception
        try:
            outcome = [str(found[4][0]) for found in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]
        except (OSError, UnicodeError) as error:
            outcome = error
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(lambda: None if future.done() else future.set_result(outcome))

    threading.Thread(target=look_up, daemon=True).start()
    if isinstance(outcome := await future, Exception):
        raise outcome
    return outcome


class AddressGuard:
    """Gives the addresses to connect to. Each name is resolved once, so the address used is the one checked."""

    def __init__(self, resolver: Resolver, permitted: Callable[[str], bool] | None) -> None:
        self._resolver = resolver
        self._permitted = permitted
        self._known: dict[str, list[str]] = {}
        self.unanswered: list[str] = []
        """The names whose look-up was still under way when a deadline fell."""

    async def addresses(self, host: str) -> list[str]:
        if host not in self._known:
            found = await self._resolve(host)
            if self._permitted and (refused := [address for address in found if not self._permitted(address)]):
                raise ReadError(
                    Reason.BLOCKED_ADDRESS,
                    f"{host} is at {refused[0]}, which is not a public address (see allow_private)",
                )
            self._known[host] = list(dict.fromkeys(found))
        return self._known[host]

    async def _resolve(self, host: str) -> list[str]:
        with contextlib.suppress(ValueError):
            return [str(ipaddress.ip_address(host))]
        try:
            found = await self._resolver(host)
        except asyncio.CancelledError:
            self.unanswered.append(host)
            raise
        except (OSError, UnicodeError) as error:
            raise ReadError(Reason.DNS, f"cannot resolve {host}: {getattr(error, 'strerror', None) or error}") from None
        if not found:
            raise ReadError(Reason.DNS, f"{host} has no address")
        return found
