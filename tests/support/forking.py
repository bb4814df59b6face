"""Runs Python programs as forks of one process that has already imported the slow libraries."""

import builtins
import contextlib
import gc
import importlib
import json
import os
import runpy
import signal
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

SECONDS = 120


@contextlib.contextmanager
def fork_server(*modules):
    """Gives a function that runs a file in this folder and environment, as `python FILE` would."""
    command = [sys.executable, "-P", __file__, *modules]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server,
    ):
        out, err = Path(folder, "out"), Path(folder, "err")

        def run(path, *arguments, typed=()):
            """`typed` has the answers to its prompts, which are echoed as in a terminal."""
            argv = [str(part) for part in (path, *arguments)]
            job = [argv, dict(os.environ), os.getcwd(), typed, str(out), str(err)]
            print(json.dumps(job), file=server.stdin, flush=True)
            status = int(server.stdout.readline())
            return subprocess.CompletedProcess(argv, status, out.read_text(), err.read_text())

        yield run


def run_here(argv, environment, folder, typed, *outputs):
    def answer(prompt=""):
        print(prompt + typed[0])
        return typed.pop(0)

    signal.alarm(SECONDS)
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), descriptor)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    sys.path.insert(0, str(Path(argv[0]).absolute().parent))
    sys.dont_write_bytecode = True
    sys.argv, builtins.input, status = argv, answer, 0
    try:
        runpy.run_path(argv[0], run_name="__main__")
    except SystemExit as stop:
        status = stop.code or 0
    except BaseException:
        traceback.print_exc()
        status = 1
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


if __name__ == "__main__":
    gc.disable()
    for module in sys.argv[1:]:
        importlib.import_module(module)
    gc.freeze()
    gc.enable()
    for line in sys.stdin:
        if (child := os.fork()) == 0:
            run_here(*json.loads(line))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
