"""The process that follows run folders into MLflow.

Each line of its input names a folder. When the input ends it sends what is left, prints the reason for
each run that it could not complete, and exits.
"""

import json
import os
import queue
import sys
import threading
import time
from pathlib import Path

from rlx.core.errors import describe
from rlx.io.redaction import redact
from rlx.io.run_folder import RunFolder

_PAUSE_SECONDS = 3.0


class _Followed:
    def __init__(self, run: str, uri: str) -> None:
        self.folder = RunFolder(Path(run))
        self.uri = uri
        self.record = None
        self.problem = ""

    def update(self, abandoned: bool) -> bool:
        """Gives whether the record is complete."""
        from rlx.io.mlflow_record import Record, open_store

        try:
            record = self.record or Record(self.folder, open_store(self.uri))
            self.record = None  # After a failure it is unknown what arrived, so the next try asks afresh.
            over = record.update(abandoned)
            self.record = record  # type: ignore[assignment]
        except Exception as error:
            self.problem = redact(" ".join(describe(error).split()))[:300]
            return False
        return over


def main() -> None:
    if hasattr(os, "nice"):
        os.nice(10)
    report, sys.stdout = sys.stdout, sys.stderr
    requests: queue.SimpleQueue[_Followed] = queue.SimpleQueue()
    ended = threading.Event()

    def listen() -> None:
        for line in sys.stdin:
            requests.put(_Followed(**json.loads(line)))
        ended.set()

    threading.Thread(target=listen, daemon=True).start()
    followed: list[_Followed] = []
    last = False
    while not last:
        last, started = ended.is_set(), time.monotonic()
        while not requests.empty():
            followed.append(requests.get())
        followed = [run for run in followed if not run.update(abandoned=last)]
        ended.wait(max(_PAUSE_SECONDS - (time.monotonic() - started), 0.1) if followed else 0.1)
    for problem in dict.fromkeys(run.problem for run in followed):
        print(problem, file=report, flush=True)
    os._exit(0)  # Tearing MLflow's imports down takes half a second, and the user is waiting.


if __name__ == "__main__":
    main()
