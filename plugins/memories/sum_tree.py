"""Drawing in proportion to weights that keep changing."""

import numpy as np

# NumPy's cost is mostly per call, so the tree is wide and shallow: a million leaves take three levels.
_FAN, _TOP = 16, 4096


class SumTree:
    def __init__(self, size: int) -> None:
        depth = 0
        while size > _TOP * _FAN**depth:
            depth += 1
        top = -(-size // _FAN**depth)
        self.levels = [np.zeros(top * _FAN**level) for level in range(depth + 1)]
        self.leaves = self.levels[-1]
        self._children = [level.reshape(-1, _FAN) for level in self.levels[1:]]
        self._running = np.triu(np.ones((_FAN, _FAN)))

    def set(self, places: np.ndarray, weights: np.ndarray | float) -> None:
        """Sums are made afresh from the children, so that rounding never builds up."""
        self.leaves[places] = weights
        for parents, children in zip(self.levels[-2::-1], self._children[::-1], strict=False):
            places = places // _FAN
            parents[places] = children.take(places, 0).sum(1)

    def find(self, shares: np.ndarray) -> np.ndarray:
        """The leaves at which the running sum passes these shares of the total."""
        top = self.levels[0]
        edges = top.cumsum()
        left = shares * edges[-1]
        nodes = np.minimum(edges.searchsorted(left, "right"), len(top) - 1)
        left -= edges[nodes] - top[nodes]
        firsts = _FAN * np.arange(len(shares))
        for children in self._children:
            weights = children.take(nodes, 0)
            edges = weights @ self._running
            edges[:, -1] = np.inf  # Rounding must not carry a draw past the last child.
            child = (edges > left[:, None]).argmax(1)
            left -= np.where(child > 0, edges.take(firsts + child - 1), 0)
            nodes = nodes * _FAN + child
        return nodes
