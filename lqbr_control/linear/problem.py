"""The form to which every design is reduced: a static gain u = -K y shared by several models.

    x+ or dx/dt = A x + B u + w,    y = C x + v,    loss = x'Qx + 2 x'Nu + u'Ru

with E[ww'] = W, E[vv'] = V and E[wv'] = S. Without noise, W stands for E[x0 x0'].
"""

from typing import NamedTuple

import numpy as np

from lqbr_control.linear.modes import growth_rates


class LinearProblem(NamedTuple):
    """A design problem as C-ordered float64 arrays, for n states, m inputs and p outputs."""

    A: np.ndarray  # (models, n, n)
    B: np.ndarray  # (models, n, m)
    C: np.ndarray  # (models, p, n)
    weights: np.ndarray  # (models,), with sum 1
    Q: np.ndarray  # (n, n)
    R: np.ndarray  # (m, m)
    N: np.ndarray  # (n, m)
    W: np.ndarray  # (n, n)
    V: np.ndarray  # (p, p)
    S: np.ndarray  # (n, p)
    mask: np.ndarray  # (m, p): 1 where the gain is free, 0 where it is zero
    discrete: bool

    def loops(self, K: np.ndarray) -> np.ndarray:
        """Each model's A - B K C."""
        return self.A - self.B @ K @ self.C

    def growth(self, poles: np.ndarray) -> np.ndarray:
        """Each pole's exponential rate, per step or per second: negative if it is stable."""
        return growth_rates(poles, self.discrete)

    def discounted(self, rate: float) -> "LinearProblem":
        """The problem in which every pole's growth is less by `rate`."""
        if self.discrete:
            return self._replace(A=self.A * np.exp(-rate), B=self.B * np.exp(-rate))
        return self._replace(A=self.A - rate * np.eye(len(self.Q)))

    def extended(self, dynamics: np.ndarray, driven: bool, measured: bool) -> "LinearProblem":
        """Append states with no weight or noise, each with a new input or output if asked."""
        k = len(dynamics)
        inputs = k if driven else 0
        outputs = k if measured else 0

        def grow(array: np.ndarray, corner: np.ndarray) -> np.ndarray:
            *models, rows, columns = array.shape
            grown = np.zeros((*models, rows + corner.shape[0], columns + corner.shape[1]))
            grown[..., :rows, :columns] = array
            grown[..., rows:, columns:] = corner
            return grown

        return self._replace(
            A=grow(self.A, dynamics),
            B=grow(self.B, np.eye(k, inputs)),
            C=grow(self.C, np.eye(outputs, k)),
            Q=grow(self.Q, np.zeros((k, k))),
            R=grow(self.R, np.zeros((inputs, inputs))),
            N=grow(self.N, np.zeros((k, inputs))),
            W=grow(self.W, np.zeros((k, k))),
            V=grow(self.V, np.zeros((outputs, outputs))),
            S=grow(self.S, np.zeros((k, outputs))),
            mask=np.pad(self.mask, ((0, inputs), (0, outputs)), constant_values=1.0),
        )

    def with_state_feedback(self, model: int) -> "LinearProblem":
        """One model alone, with every state measured exactly."""
        n, m = self.N.shape
        return self._replace(
            A=self.A[model][None],
            B=self.B[model][None],
            C=np.eye(n)[None],
            weights=np.ones(1),
            V=np.zeros((n, n)),
            S=np.zeros((n, n)),
            mask=np.ones((m, n)),
        )
