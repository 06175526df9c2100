"""The django-q2 cluster, as the hub's child."""

import os
import signal

import django

from mesh.client.start_up import loading
from mesh.runtime.processes import when_supervisor_ends


def main() -> None:
    # The cluster is five processes, which would carry on as orphans, so whichever is left ends the whole group.
    when_supervisor_ends(lambda: os.killpg(0, signal.SIGKILL), in_forks_too=True)
    with loading():
        django.setup()
        from django_q.cluster import Cluster

    cluster = Cluster()
    cluster.start()
    cluster.sentinel.join()


if __name__ == "__main__":
    main()
