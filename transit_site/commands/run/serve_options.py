"""The options of `transit serve`, which `transit service install` takes too."""

import argparse
from pathlib import Path

from mesh.client.config import parse_origin


def add_serve_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--bind", default="127.0.0.1", metavar="ADDR", help="address to listen on (default 127.0.0.1)")
    parser.add_argument("--port", type=_port, default=8470, metavar="N", help="port to listen on (default 8470)")
    parser.add_argument("--name", metavar="HOST", help="this machine's name in the mesh (default: its own); it is kept")
    parser.add_argument(
        "--public-url", type=_origin, metavar="URL", help="how others reach the hub, as through a proxy"
    )
    parser.add_argument("--tls-cert", type=_file, metavar="F", help="serve TLS under this certificate chain (PEM)")
    parser.add_argument("--tls-key", type=_file, metavar="F", help="its private key (PEM)")
    parser.add_argument("--no-daemon", action="store_true", help="run no daemon for this machine")


def _port(typed: str) -> int:
    if not typed.strip().isdecimal() or not 0 < int(typed) < 65536:
        raise argparse.ArgumentTypeError("it must be a number from 1 to 65535")
    return int(typed)


def _origin(typed: str) -> str:
    try:
        return parse_origin(typed)
    except ValueError:
        raise argparse.ArgumentTypeError("it must be a URL with no path, such as https://hub.example.com") from None


def _file(typed: str) -> Path:
    return Path(typed).expanduser().absolute()
