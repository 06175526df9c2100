"""Fetches a client ID metadata document, from a URL that a stranger chose.

django-oauth-toolkit has a fetcher too, but it limits the time of each read and not of the whole, and it takes some
private ranges for public.
"""

import asyncio
import ipaddress
import socket
import ssl

import httpx
from asgiref.sync import async_to_sync

from mesh import __version__
from mesh.ledger.oauth import rates
from mesh.protocol import limits
from mesh.protocol.errors import TransitError, invalid

# A compressed answer could unpack to any size.
_HEADERS = {"Accept": "application/json", "Accept-Encoding": "identity", "User-Agent": f"transit/{__version__}"}
_GLOBAL_IPV6 = ipaddress.ip_network("2000::/3")
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_PROTOCOL_ASSIGNMENTS = ipaddress.ip_network("192.0.0.0/24")  # Python 3.11 calls most of these global.


def fetch(client_id: str) -> bytes:
    url = _parse(client_id)
    rates.FETCHES.spend()
    try:
        return async_to_sync(_fetch)(url, ssl.create_default_context())
    except TimeoutError:
        raise _failed(url, f"it took over {limits.OAUTH_FETCH_SECONDS} s") from None
    except (httpx.HTTPError, OSError, UnicodeError) as failure:
        raise _failed(url, str(failure) or "the connection failed") from None


def is_public(address: ipaddress.IPv4Address | ipaddress.IPv6Address) -> bool:
    if isinstance(address, ipaddress.IPv4Address):
        return address.is_global and not address.is_multicast and address not in _PROTOCOL_ASSIGNMENTS
    if address in _NAT64:
        return is_public(ipaddress.IPv4Address(address.packed[-4:]))
    return address.is_global and address in _GLOBAL_IPV6 and not address.sixtofour and not address.teredo


def _parse(client_id: str) -> httpx.URL:
    problem = invalid(
        f"A client id that is a URL must be https, in ASCII, of at most {limits.OAUTH_CLIENT_ID_CHARACTERS} "
        "characters, with a path, and with no user, fragment or dot segment; tell the client's makers."
    )
    if len(client_id) > limits.OAUTH_CLIENT_ID_CHARACTERS or not client_id.isascii() or "#" in client_id:
        raise problem
    try:
        url = httpx.URL(client_id)
        is_sound = url.scheme == "https" and url.host and not url.userinfo and 0 < (url.port or 443) < 2**16
    except (httpx.InvalidURL, UnicodeError):
        raise problem from None
    if not is_sound or url.path == "/" or {".", ".."} & set(client_id.partition("?")[0].split("/")):
        raise problem
    return url


async def _fetch(url: httpx.URL, tls: ssl.SSLContext) -> bytes:
    async with (
        asyncio.timeout(limits.OAUTH_FETCH_SECONDS),
        httpx.AsyncClient(verify=tls, timeout=None, headers=_HEADERS, trust_env=False) as client,
    ):
        addresses = [each for each in await _resolve(url) if is_public(ipaddress.ip_address(each))]
        if not addresses:
            raise _failed(url, "it is not at a public address")
        for address in addresses[:-1]:
            try:
                return await _get(client, url, address)
            except httpx.ConnectError:
                continue
        return await _get(client, url, addresses[-1])


async def _resolve(url: httpx.URL) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(url.raw_host, None, type=socket.SOCK_STREAM)
    return [str(address[0]) for *_, address in found]


async def _get(client: httpx.AsyncClient, url: httpx.URL, address: str) -> bytes:
    """Connects to the very address that was checked, since a second look-up could give another."""
    headers = {"Host": url.netloc.decode()}
    extensions = {"sni_hostname": url.raw_host.decode()}
    async with client.stream("GET", url.copy_with(host=address), headers=headers, extensions=extensions) as response:
        if response.status_code != 200:
            raise _failed(url, f"it answered HTTP {response.status_code}")
        body = b""
        async for piece in response.aiter_raw():
            body += piece
            if len(body) > limits.OAUTH_METADATA_BYTES:
                raise _failed(url, f"it is over {limits.OAUTH_METADATA_BYTES:,} bytes")
        return body


def _failed(url: httpx.URL, reason: str) -> TransitError:
    host = url.raw_host.decode()
    return invalid(f"The hub cannot fetch the client's document from {host} ({reason}); retry, or tell its makers.")
