"""A script that clears up after a ViZDoom engine, which would otherwise wait for ever on a killed run.

Its argument is the engine's own working folder. Its input gives the engine's id, and ends with the run.
"""

import contextlib
import shutil
import sys
from pathlib import Path

import psutil

_ID_OPTION = "+viz_instance_id"


def clear_up(folder: Path, instances: list[str]) -> None:
    for process in psutil.process_iter(["cwd", "cmdline"]):
        arguments = process.info["cmdline"] or []
        if process.info["cwd"] == str(folder) and _ID_OPTION in arguments:
            instances.append(arguments[arguments.index(_ID_OPTION) + 1])
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
    for instance in instances:
        for shared_memory in Path("/dev/shm").glob(f"ViZDoom*{instance}"):
            shared_memory.unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    clear_up(Path(sys.argv[1]).resolve(), sys.stdin.read().split())
