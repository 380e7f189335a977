"""The process that follows run and sweep folders into MLflow.

Each line of its input names a folder and a tracking URI. When the input ends it sends what is left, prints
the reasons why any record is incomplete, and exits.
"""

import gc
import importlib
import json
import os
import queue
import sys
import threading
import time

if __name__ == "__main__":  # Before MLflow's imports, which take seconds.
    gc.set_threshold(100_000)
    if hasattr(os, "nice"):
        os.nice(int(sys.argv[1]))

from pathlib import Path

from rlx.io.mlflow_record import Follower

_PAUSE_SECONDS = 3.0


def main() -> None:
    report, sys.stdout = sys.stdout, sys.stderr
    requests: queue.SimpleQueue[list[str]] = queue.SimpleQueue()
    ended = threading.Event()

    def listen() -> None:
        for line in sys.stdin:
            requests.put(json.loads(line))
        ended.set()

    threading.Thread(target=listen, daemon=True).start()
    follower, last = Follower(), False
    while not last:
        last, started = ended.is_set(), time.monotonic()
        while not requests.empty():
            folder, uri = requests.get()
            follower.add(Path(folder), uri)
        follower.update(abandoned=last)
        for module in ("onnx", "mlflow.onnx") if follower.open and not ended.is_set() else ():
            importlib.import_module(module)  # Now, and not at the end, when the user waits for it.
        ended.wait(max(_PAUSE_SECONDS - (time.monotonic() - started), 0.1) if follower.open else 0.1)
    for problem in dict.fromkeys(follower.problems.values()):
        print(problem, file=report, flush=True)
    os._exit(0)  # Tearing MLflow's imports down takes half a second, and the user is waiting.


if __name__ == "__main__":
    main()
