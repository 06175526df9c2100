"""Runs `transit` command lines, one for each line of input, in one process, so that Django starts only once."""

import contextlib
import io
import json
import os
import sys

from transit_site import cli


def run(request):
    environment = dict(os.environ)
    os.environ.update(request["env"])
    sys.argv, output = ["transit", *request["arguments"]], io.StringIO()
    try:
        with contextlib.redirect_stdout(output):
            cli.main()
    except SystemExit as ended:
        return {"exit": ended.code, "output": output.getvalue()}
    finally:
        os.environ.clear()
        os.environ.update(environment)


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(run(json.loads(line))), flush=True)
