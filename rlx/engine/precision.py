"""bf16 for the wide matmuls of an update. Weights, gradients and all other maths stay fp32."""

import contextlib
from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

# Narrower layers gain less than the casts cost, and output layers need their precision.
_WIDE = 128


class _WideLayersInBf16(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if not kwargs and (func is F.conv2d or (func is F.linear and min(args[1].shape) >= _WIDE)):
            return func(*(arg.bfloat16() if isinstance(arg, Tensor) else arg for arg in args)).float()
        return func(*args, **kwargs or {})


def matmul_precision(precision: str) -> contextlib.AbstractContextManager:
    return _WideLayersInBf16() if precision == "bf16" else contextlib.nullcontext()
