#!/usr/bin/env python3
"""Transit's commands, exactly as `transit` runs them, and Django's own."""

import os
import sys

from transit_site import cli

if __name__ == "__main__":
    if sys.argv[1:2] and sys.argv[1] in (*cli.COMMANDS, "--version", "--json"):
        cli.main()
    from django.core.management import execute_from_command_line

    os.environ["DJANGO_SETTINGS_MODULE"] = "transit_site.settings"
    execute_from_command_line(sys.argv)
