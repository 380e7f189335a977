"""Print each library's best matmul rate, in FLOP/s: `OMP_NUM_THREADS=N python peak.py DEVICE [bf16]`."""

import json
import sys
import timeit
from collections.abc import Callable

import torch


def products(size: int, device: str, bf16: bool) -> dict[str, Callable[[], object]]:
    a, b, out = torch.randn(3, size, size, device=device)
    found = {"torch.mm": lambda: torch.mm(a, b, out=out)}
    if bf16:
        halves = a.bfloat16(), b.bfloat16()
        found["torch.mm in bf16"] = lambda: torch.mm(*halves)
    if device == "cpu":
        packed, arrays = (a.to_mkldnn(), b.to_mkldnn()), (a.numpy(), b.numpy())
        found["oneDNN"] = lambda: torch.nn.functional.linear(*packed)
        found["NumPy"] = lambda: arrays[0] @ arrays[1]
    return found


def main(device: str, precision: str = "fp32") -> None:
    best: dict[str, float] = {}
    for size in (256, 1024) if device == "cpu" else (4096, 8192):
        for name, product in products(size, device, precision == "bf16").items():

            def finished(product: Callable[[], object] = product) -> None:
                product()
                getattr(torch, device).synchronize()

            # Enough calls to outlast the spinning threads of the library before.
            calls = max(3, int(0.25 / timeit.timeit(finished, number=1)))
            rate = 2 * size**3 / min(timeit.repeat(finished, number=1, repeat=calls))
            best[name] = max(best.get(name, 0), rate)
    print(json.dumps(best))


if __name__ == "__main__":
    main(*sys.argv[1:])
