"""The steps of `env.preprocess`. Each changes one array of the observation, and knows what it makes of it."""

import dataclasses
import math
from collections import deque
from typing import Any, ClassVar

import numpy as np

from rlx.core import Leaf, require

_MAX_SIDE = 4096
_MAX_FRAMES = 1024


def _numbers(value: Any, count: int | None, kind: Any, form: str) -> list[Any]:
    values = value if isinstance(value, list | tuple) else [value]
    right = all(isinstance(v, kind) and not isinstance(v, bool) and not math.isnan(v) for v in values)
    if not values or not right or count not in (None, len(values)):
        raise ValueError(f"write it as {form}")
    return list(values)


class Step:
    """A constructor raises ValueError, with the reason, if the step does not suit what comes `before` it."""

    takes_argument: ClassVar[bool] = True

    def __init__(self, before: "Step", argument: Any) -> None:
        self.leaf: Leaf = before.leaf
        self.frames: int = before.frames
        """How many frames lie along the first axis of the result."""
        self.channels_first: bool = before.channels_first

    def first(self, value: np.ndarray) -> np.ndarray:
        """The result at the start of an episode."""
        return self(value)

    def __call__(self, value: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _gives(self, low: Any, high: Any) -> None:
        self.leaf = dataclasses.replace(self.leaf, low=np.asarray(low), high=np.asarray(high))


class Source(Step):
    """The env's own array. An image's channels are at its shorter end."""

    def __init__(self, leaf: Leaf, frames: int) -> None:
        self.leaf, self.frames = leaf, frames
        self.channels_first = len(leaf.shape) == 3 and (frames > 1 or leaf.shape[0] < leaf.shape[2])

    def __call__(self, value: Any) -> np.ndarray:
        array = np.asarray(value, self.leaf.dtype)
        if array.shape != self.leaf.shape and not array.size == self.leaf.size == 1:
            raise ValueError(
                f"'{self.leaf.name}' has shape {array.shape}, but its space says {self.leaf.shape}"
            )
        return array.reshape(self.leaf.shape)


class _ImageStep(Step):
    """Works with the channels last, and gives them back where they were."""

    def __init__(self, before: Step, argument: Any) -> None:
        super().__init__(before, argument)
        shape = self.leaf.shape
        if self.leaf.categorical or len(shape) not in (2, 3) or (len(shape) == 2 and self.frames > 1):
            raise ValueError("it takes an image, with two or three axes")
        self.height, self.width, self.channels = self._channels_last(self.leaf.low).shape

    def _channels_last(self, value: np.ndarray) -> np.ndarray:
        return value.transpose(1, 2, 0) if self.channels_first else np.atleast_3d(value)

    def _change(self, image: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def __call__(self, value: np.ndarray) -> np.ndarray:
        image = np.atleast_3d(self._change(self._channels_last(value)))
        return image.transpose(2, 0, 1) if self.channels_first else image


class Crop(_ImageStep):
    def __init__(self, before: Step, argument: Any) -> None:
        super().__init__(before, argument)
        top, left, height, width = _numbers(argument, 4, int, "{crop: [top, left, height, width]}")
        if not (0 <= top < top + height <= self.height and 0 <= left < left + width <= self.width):
            raise ValueError(
                f"[top, left, height, width] must lie within {self.height} by {self.width} pixels"
            )
        self._window = slice(top, top + height), slice(left, left + width)
        self._gives(self(self.leaf.low), self(self.leaf.high))

    def _change(self, image: np.ndarray) -> np.ndarray:
        return image[self._window]


class _Blend(_ImageStep):
    """Mixes pixels with OpenCV. Bytes stay bytes, and all else becomes float32."""

    def __init__(self, before: Step, argument: Any) -> None:
        super().__init__(before, argument)
        require("cv2", "images", f"The step {type(self).__name__.lower()} of env.preprocess")
        import cv2

        cv2.setNumThreads(1)  # The run's `threads` is its whole share of the machine.
        self._cv2 = cv2
        self._dtype = np.uint8 if self.leaf.dtype == np.uint8 else np.float32

    def _set_bounds(self) -> None:
        shape = self(self.leaf.example).shape
        self._gives(
            *(np.full(shape, end, self._dtype) for end in (self.leaf.low.min(), self.leaf.high.max()))
        )
        self.leaf = dataclasses.replace(self.leaf, kind="box")


class Grayscale(_Blend):
    takes_argument = False

    def __init__(self, before: Step, argument: Any) -> None:
        super().__init__(before, argument)
        if self.channels != 3 or self.frames > 1:
            raise ValueError("it takes one frame with three colour channels")
        self._set_bounds()

    def _change(self, image: np.ndarray) -> np.ndarray:
        return self._cv2.cvtColor(np.ascontiguousarray(image, self._dtype), self._cv2.COLOR_RGB2GRAY)


class Resize(_Blend):
    def __init__(self, before: Step, argument: Any) -> None:
        super().__init__(before, argument)
        height, width = _numbers(argument, 2, int, "{resize: [height, width]}")
        if not (1 <= height <= _MAX_SIDE and 1 <= width <= _MAX_SIDE):
            raise ValueError(f"each side must be from 1 to {_MAX_SIDE}")
        self._size = width, height
        self._set_bounds()

    def _change(self, image: np.ndarray) -> np.ndarray:
        # OpenCV averages areas in at most four channels at a time.
        parts = (np.ascontiguousarray(image[..., c : c + 4], self._dtype) for c in range(0, self.channels, 4))
        return np.dstack([self._cv2.resize(p, self._size, interpolation=self._cv2.INTER_AREA) for p in parts])


class FrameStack(Step):
    """Images join along their channels, which come first. Anything else gets a new first axis."""

    def __init__(self, before: Step, argument: Any) -> None:
        super().__init__(before, argument)
        (self.frames,) = _numbers(argument, 1, int, "{frame_stack: 4}")
        if not 1 <= self.frames <= _MAX_FRAMES:
            raise ValueError(f"it stacks from 1 to {_MAX_FRAMES} frames")
        self._transposes = len(self.leaf.shape) == 3 and not self.channels_first
        self._recent: deque[np.ndarray] = deque(maxlen=self.frames)
        self._gives(self.first(self.leaf.low), self.first(self.leaf.high))
        self.channels_first = len(self.leaf.shape) == 3
        if self.leaf.kind == "discrete":
            self.leaf = dataclasses.replace(self.leaf, kind="multi_discrete")

    def _frame(self, value: np.ndarray) -> np.ndarray:
        frame = value.transpose(2, 0, 1) if self._transposes else value if value.ndim == 3 else value[None]
        return frame.copy()  # The env may reuse its array.

    def first(self, value: np.ndarray) -> np.ndarray:
        self._recent.extend([self._frame(value)] * self.frames)
        return np.concatenate(self._recent)

    def __call__(self, value: np.ndarray) -> np.ndarray:
        self._recent.append(self._frame(value))
        return np.concatenate(self._recent)


class Select(Step):
    def __init__(self, before: Step, argument: Any) -> None:
        super().__init__(before, argument)
        self._kept = _numbers(argument, None, int, "{select: [0, 2]}")
        if len(self.leaf.shape) != 1:
            raise ValueError("it takes a vector")
        if not all(0 <= index < self.leaf.size for index in self._kept):
            raise ValueError(f"its elements are numbered from 0 to {self.leaf.size - 1}")
        self.frames = 1
        self._gives(self(self.leaf.low), self(self.leaf.high))

    def __call__(self, value: np.ndarray) -> np.ndarray:
        return value[self._kept]


class _Arithmetic(Step):
    """Gives floats, so that bytes do not wrap around."""

    def __init__(self, before: Step, argument: Any) -> None:
        super().__init__(before, argument)
        if self.leaf.kind != "box":
            raise ValueError(f"it takes a Box, and this is {self.leaf.kind}")
        self._dtype = self.leaf.dtype if self.leaf.dtype == np.float64 else np.dtype(np.float32)


class Clip(_Arithmetic):
    def __init__(self, before: Step, argument: Any) -> None:
        super().__init__(before, argument)
        self._low, self._high = _numbers(argument, 2, int | float, "{clip: [low, high]}")
        if self._low >= self._high:
            raise ValueError("the low end must be below the high end")
        self._gives(self(self.leaf.low), self(self.leaf.high))

    def __call__(self, value: np.ndarray) -> np.ndarray:
        return value.astype(self._dtype).clip(self._low, self._high)


class Scale(_Arithmetic):
    def __init__(self, before: Step, argument: Any) -> None:
        super().__init__(before, argument)
        (self._factor,) = _numbers(argument, 1, int | float, "{scale: 0.1}")
        if not 0 < abs(self._factor) < math.inf:
            raise ValueError("the factor must be finite, and not 0")
        ends = self(self.leaf.low), self(self.leaf.high)
        self._gives(np.minimum(*ends), np.maximum(*ends))

    def __call__(self, value: np.ndarray) -> np.ndarray:
        return value.astype(self._dtype) * self._dtype.type(self._factor)


class Difference(_Arithmetic):
    takes_argument = False

    def __init__(self, before: Step, argument: Any) -> None:
        super().__init__(before, argument)
        span = self.leaf.high.astype(self._dtype) - self.leaf.low.astype(self._dtype)
        self._gives(-span, span)

    def first(self, value: np.ndarray) -> np.ndarray:
        self._previous = value.astype(self._dtype)
        return self(value)

    def __call__(self, value: np.ndarray) -> np.ndarray:
        before, self._previous = self._previous, value.astype(self._dtype)
        return self._previous - before


STEPS: dict[str, type[Step]] = {
    "grayscale": Grayscale,
    "resize": Resize,
    "crop": Crop,
    "frame_stack": FrameStack,
    "clip": Clip,
    "scale": Scale,
    "difference": Difference,
    "select": Select,
}
