"""On PYTHONPATH, this makes 127.0.0.1 the only public address, so that a hub fetches from a test's own site."""

import ipaddress

ipaddress.IPv4Address.is_global = property(lambda address: str(address) == "127.0.0.1")
