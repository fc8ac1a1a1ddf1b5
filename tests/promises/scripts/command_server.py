"""Runs `python -m edgeinfer` for each line of stdin, in one process, to pay for the imports once.

A request is [folder, arguments], and its answer [exit status, stdout, stderr].
"""

import io
import json
import runpy
import sys
import traceback
from contextlib import chdir, redirect_stderr, redirect_stdout

for request in sys.stdin:
    folder, sys.argv[1:] = json.loads(request)
    status, err = 0, io.StringIO()
    # Like a real one, it takes bytes too.
    out = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True)
    with chdir(folder), redirect_stdout(out), redirect_stderr(err):
        try:
            runpy.run_module("edgeinfer", run_name="__main__")
        except SystemExit as stop:
            status = stop.code or 0
        except Exception:
            status = traceback.format_exc()
    print(json.dumps([status, out.buffer.getvalue().decode(), err.getvalue()]), flush=True)
