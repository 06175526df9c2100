#!/usr/bin/env python3
"""Transit's commands, exactly as `transit` runs them, and Django's own."""

from transit_site import cli

if __name__ == "__main__":
    cli.manage()
