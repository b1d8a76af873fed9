"""One thread's memory. It holds one batch at a time, however many starts there are."""

import numpy as np

from lqbr_control.kernels.kernel import aligned_zeros
from lqbr_control.optimize.gradient.closed_loop import ClosedLoop
from lqbr_control.optimize.gradient.first_order import Slopes
from lqbr_control.optimize.gradient.knots import Pattern
from lqbr_control.optimize.gradient.problem import require_room
from lqbr_control.optimize.gradient.rollout import Batch, RolloutInputs
from lqbr_control.optimize.gradient.second_order import Curvatures, new_curvatures


class Worker:
    """Works on batches `first` up to `last`."""

    def __init__(self, loop: ClosedLoop, scenario: RolloutInputs, first: int, last: int) -> None:
        self.first, self.last = first, last
        knots, width = len(scenario.discounts), scenario.costs.shape[1]
        (count, size), n, q = scenario.blocks.shape, loop.state.numel(), loop.tuned.numel()
        regional = loop.structure.distance is not None
        doubles = knots * width * (2 * n + loop.tape.numel() + size * regional)
        require_room("One batch of trajectories", doubles, "shorten the horizon")
        scheduled = np.minimum(np.arange(knots), count - 1)
        self.batch = Batch(
            states=aligned_zeros(knots + 1, n, width),
            tape=aligned_zeros(knots, loop.tape.numel(), width),
            parameters=aligned_zeros(scenario.models.shape[1], width),
            shares=aligned_zeros(width),
            active=np.repeat(scheduled[:, None], width, axis=1),
            blocks=aligned_zeros(knots, size * width) if regional else scenario.blocks,
            block_rows=np.arange(knots) if regional else scheduled,
            value=aligned_zeros(width),
            nearest=aligned_zeros(width),
        )
        self.slopes = Slopes(
            costates=aligned_zeros(knots + 1, n, width),
            weights=aligned_zeros(knots, width),
            sums=aligned_zeros(q * width),
            gradient=aligned_zeros(count, q),
        )
        self._curvatures: dict[tuple[int, bool], Curvatures] = {}

    def curvatures(self, pattern: Pattern, coupled: bool) -> Curvatures:
        key = len(pattern.bends), coupled
        if key not in self._curvatures:
            self._curvatures[key] = new_curvatures(self.slopes, pattern, coupled)
        return self._curvatures[key]
