"""Starts PostgreSQL and Redis, and runs pytest with every ledger and every hub on them."""

import os
import subprocess
import sys

from tests.postgres.programs import program
from tests.postgres.services import Postgres, Redis

SUITES = ["tests/ledger", "tests/e2e", "tests/postgres"]


def main(arguments):
    program("haproxy")
    suites = [] if any(argument.startswith("tests/") for argument in arguments) else SUITES
    with Postgres() as postgres, Redis() as redis:
        servers = {"TEST_POSTGRES_URL": postgres.url, "TEST_REDIS_URL": redis.url}
        environment = os.environ | servers | {"MESH_CLASS": "tests.postgres.cluster.ClusterMesh"}
        return subprocess.run([sys.executable, "-m", "pytest", *suites, *arguments], env=environment).returncode


sys.exit(main(sys.argv[1:]))
