"""The proxy that the environment names for a service.

httpx and websockets would each choose by rules of their own, and crash on a SOCKS proxy that they need not use.
"""

import contextlib
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from mesh.protocol.adapters.connectors import Outcome, ServiceError
from mesh.protocol.addresses import is_loopback_url


def proxy_for(service: str, url: str) -> str | None:
    parts, proxies = urlsplit(url), getproxies()
    scheme = "https" if parts.scheme in ("https", "wss") else "http"
    proxy = proxies.get(scheme, "").strip() or proxies.get("all", "").strip()
    if not proxy or is_loopback_url(url) or proxy_bypass(parts.netloc):
        return None
    with contextlib.suppress(ValueError):
        given = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
        if given.scheme in ("http", "https") and given.hostname and given.port != 0:
            return f"{given.scheme}://{given.netloc}"
    raise ServiceError(
        Outcome.RETRY,
        f"{service} cannot be reached through the hub's proxy, which is not of the form http://HOST:PORT; "
        f"set {scheme.upper()}_PROXY to one that is, or add {parts.hostname} to NO_PROXY.",
    )
