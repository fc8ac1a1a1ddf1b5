"""The command line of one version of edgeinfer."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

SCRIPTS = Path(__file__).parent / "scripts"


@contextmanager
def command_line(environment):
    """Yields a function of a working directory and a command, whose words have no spaces."""
    with subprocess.Popen(
        [sys.executable, "-P", SCRIPTS / "command_server.py"],
        env=os.environ | environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as server:

        def run(folder, command, statuses=(0,)):
            print(json.dumps([str(folder), command.split()]), file=server.stdin, flush=True)
            status, out, err = json.loads(server.stdout.readline())
            assert status in statuses, f"edgeinfer {command}: exit status {status}\n{out}{err}"
            document = json.loads(out) if "--json" in command else None
            return SimpleNamespace(status=status, stdout=out, stderr=err, json=document)

        yield run
