"""Starts PostgreSQL and Redis, and runs pytest with every ledger and every hub on them."""

import os
import subprocess
import sys
import tempfile

from tests.postgres.cluster import MIGRATED
from tests.postgres.programs import program
from tests.postgres.services import Postgres, Redis, query

SUITES = ["tests/ledger", "tests/e2e", "tests/postgres"]


def main(arguments):
    program("haproxy")
    suites = [] if any(argument.startswith("tests/") for argument in arguments) else SUITES
    with Postgres() as postgres, Redis() as redis:
        _migrate_template(postgres)
        servers = {"TEST_POSTGRES_URL": postgres.url, "TEST_REDIS_URL": redis.url}
        environment = os.environ | servers | {"MESH_CLASS": "tests.postgres.cluster.ClusterMesh"}
        return subprocess.run([sys.executable, "-m", "pytest", *suites, *arguments], env=environment).returncode


def _migrate_template(postgres):
    query(f"{postgres.url}/postgres", f"CREATE DATABASE {MIGRATED}")
    with tempfile.TemporaryDirectory() as folder:
        settings = {"TRANSIT_DATA_DIR": folder, "TRANSIT_DATABASE_URL": f"{postgres.url}/{MIGRATED}"}
        subprocess.run([sys.executable, "manage.py", "migrate", "--verbosity", "0"], env=settings, check=True)


sys.exit(main(sys.argv[1:]))
