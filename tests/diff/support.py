"""Small contracts, and the command line."""

import json
import subprocess
import sys

from mcploom_codegen.diff import compare


def record(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def contract(input=None, output=None, **more):
    tool = {"name": "t", "inputSchema": input or {"type": "object"}, **more}
    return {"tools": [tool if output is None else {**tool, "outputSchema": output}]}


def breaks_input(old, new):
    return bool(compare(contract(old), contract(new)).breaking)


def breaks_output(old, new):
    return bool(compare(contract(output=old), contract(output=new)).breaking)


def facts(report):
    return {(change.rule, change.subject, change.path, change.breaks) for change in report.changes}


def save(path, data):
    path.write_text(json.dumps(data), encoding="utf-8")
    return path


def mcploom(*args, cwd=None, input=None):
    command = [sys.executable, "-m", "mcploom_codegen", *map(str, args)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", cwd=cwd, input=input)
