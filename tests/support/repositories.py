"""Makes git repositories, whatever the user's own settings are."""

import os
import subprocess


def git(folder, *arguments, check=True):
    settings = ["-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "protocol.file.allow=always"]
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    command = ["git", "-C", folder, *settings, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, check=check)


def repository(folder, *options):
    git(folder.parent, "init", "-b", "main", *options, folder.name)
    git(folder, "commit", "--allow-empty", "-m", f"Start {folder}")
    return folder
