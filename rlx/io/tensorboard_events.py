"""A run's metrics as TensorBoard events."""

from collections.abc import Sequence
from datetime import datetime

from torch.utils.tensorboard import SummaryWriter

from rlx.io.run_folder import RunFolder
from rlx.io.selection import selected

_FLUSH_SECONDS = 5


class Events:
    """Starts afresh from the folder's rows, so that the steps which a resume repeats appear once."""

    def __init__(self, folder: RunFolder, patterns: str | Sequence[str]) -> None:
        self._patterns = patterns
        self._started = datetime.fromisoformat(folder.summary()["started"]).timestamp()
        for file in folder.events.glob("events.out.tfevents.*"):
            file.unlink()
        self._writer = SummaryWriter(str(folder.events.absolute()), flush_secs=_FLUSH_SECONDS)
        for row, _ in folder.read_metrics():
            self.add(row)

    def add(self, row: dict[str, float]) -> None:
        moment = self._started + row["time/train_seconds"]
        for name in selected(row, self._patterns):
            self._writer.add_scalar(name, row[name], int(row["step"]), moment)

    def close(self) -> None:
        self._writer.close()
