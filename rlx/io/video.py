"""Pictures streamed into an mp4 file."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

import imageio_ffmpeg
import numpy as np


@contextlib.contextmanager
def written(path: Path) -> Iterator[Callable[[np.ndarray, float], None]]:
    """Gives a function of an RGB picture and the frame rate. The file appears whole or not at all."""
    partial, stream = path.absolute().with_name(f".{path.name}"), None

    def add(picture: np.ndarray, rate: float) -> None:
        nonlocal stream
        # The pixel format that players take needs even sides.
        picture = np.pad(picture, [(0, picture.shape[0] % 2), (0, picture.shape[1] % 2), (0, 0)], "edge")
        if stream is None:
            path.parent.mkdir(exist_ok=True)
            size = picture.shape[1], picture.shape[0]
            stream = imageio_ffmpeg.write_frames(str(partial), size, fps=rate, quality=7, macro_block_size=1)
            stream.send(None)
        stream.send(np.ascontiguousarray(picture))

    try:
        try:
            yield add
        finally:
            if stream:
                stream.close()
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
