"""One thread's memory. It holds one batch at a time, however many starts there are."""

import numpy as np

from lqbr_control.kernels.kernel import aligned_zeros
from lqbr_control.optimize.gradient.closed_loop import ClosedLoop
from lqbr_control.optimize.gradient.first_order import FirstOrderSweep
from lqbr_control.optimize.gradient.knots import SparsityPattern
from lqbr_control.optimize.gradient.problem import require_room
from lqbr_control.optimize.gradient.rollout import Batch, RolloutInputs
from lqbr_control.optimize.gradient.second_order import SecondOrderSweep, new_second_order_sweep


class Worker:
    """The memory of the thread that works on the batches from `first` up to `last`."""

    def __init__(self, loop: ClosedLoop, inputs: RolloutInputs, first: int, last: int) -> None:
        self.first, self.last = first, last
        knots, width = len(inputs.discounts), inputs.costs.shape[1]
        count, size = inputs.blocks.shape
        n, q = loop.state.numel(), loop.tuned.numel()
        regional = loop.structure.distance is not None
        gathered = size if regional else 0
        doubles = knots * width * (2 * n + loop.tape.numel() + gathered)
        require_room("One batch of trajectories", doubles, "shorten the horizon")
        block_by_knot = np.minimum(np.arange(knots), count - 1)
        self.batch = Batch(
            states=aligned_zeros(knots + 1, n, width),
            tape=aligned_zeros(knots, loop.tape.numel(), width),
            parameters=aligned_zeros(inputs.models.shape[1], width),
            probabilities=aligned_zeros(width),
            active=np.repeat(block_by_knot[:, None], width, axis=1),
            blocks=aligned_zeros(knots, size * width) if regional else inputs.blocks,
            block_rows=np.arange(knots) if regional else block_by_knot,
            output=aligned_zeros(width),
            min_distance=aligned_zeros(width),
        )
        self.first_order = FirstOrderSweep(
            costates=aligned_zeros(knots + 1, n, width),
            weights=aligned_zeros(knots, width),
            sums=aligned_zeros(q * width),
            gradient=aligned_zeros(count, q),
        )
        self._second_order: dict[tuple[int, bool], SecondOrderSweep] = {}

    def second_order(self, pattern: SparsityPattern, coupled: bool) -> SecondOrderSweep:
        key = len(pattern.policy_hessian), coupled
        if key not in self._second_order:
            self._second_order[key] = new_second_order_sweep(self.first_order, pattern, coupled)
        return self._second_order[key]
