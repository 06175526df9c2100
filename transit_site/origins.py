"""The names under which this machine may be reached."""

import socket
from urllib.parse import urlsplit

import psutil


def own_addresses() -> list[str]:
    """The addresses of the network interfaces that are up, IPv4 first."""
    up = {name for name, interface in psutil.net_if_stats().items() if interface.isup}
    found = [entry for name, entries in psutil.net_if_addrs().items() if name in up for entry in entries]
    families = (socket.AF_INET, socket.AF_INET6)
    return [entry.address.partition("%")[0] for family in families for entry in found if entry.family == family]


def own_host_names(public_url: str) -> list[str]:
    """As they appear in a Host header."""
    machine = socket.gethostname().lower()
    short = machine.partition(".")[0]
    names = [urlsplit(public_url).hostname or "", "localhost", "127.0.0.1", "::1", machine, short, f"{short}.local"]
    return [bracketed(name) for name in dict.fromkeys([*names, *own_addresses()]) if name]


def bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host
