"""Run a program's stacks under mocks, and write the resources that they register as JSON.

Usage: STACKS_FOLDER MODULES_FOLDER RESULT_FILE STACK..., with each stack after those whose outputs it reads.
"""

import asyncio
import gc
import json
import os
import runpy
import sys
import traceback
from functools import partial
from pathlib import Path

from bulkhead.deploy.mocks.monitor import Monitor
from bulkhead.deploy.pulumi_internals import run_under_mocks
from bulkhead.files import writing


def main(program: str, modules: str, result: str, *stacks: str) -> None:
    """Run each stack. If `modules` is not empty, the program imports the `bulkhead` of its own revision from there."""
    sys.path[:0] = filter(None, (program, modules))
    for name in [name for name in sys.modules if name.partition(".")[0] == "bulkhead"]:
        del sys.modules[name]
    monitor = Monitor()
    run_program = partial(runpy.run_path, str(Path(program, "__main__.py")), run_name="__main__")
    try:
        for monitor.stack in stacks:
            monitor.exports[monitor.stack] = asyncio.run(run_under_mocks(run_program, monitor, monitor.stack, monitor))
            gc.freeze()  # What the imports created stays, so the collector can skip it.
            gc.enable()
    except Exception as error:
        frames = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if frame.filename.startswith(tuple(sys.path[:1]))
        ]
        place = f" ({Path(frames[-1].filename).name}:{frames[-1].lineno})" if frames else ""
        print(
            f"{monitor.stack}: {type(error).__name__}: {' '.join(str(error).split())}{place}",
            file=sys.stderr,
            flush=True,
        )
        os._exit(1)  # This avoids a report from each task that is left waiting.
    with writing(Path(result)):
        Path(result).write_text(json.dumps(list(monitor.planned.values())))
    os._exit(0)


main(*sys.argv[1:])
