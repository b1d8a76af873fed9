"""The cost of a policy and its derivatives, as functions of the tunable numbers p."""

import math
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lqbr_control.errors import ProblemError, whole_number
from lqbr_control.kernels.kernel import aligned_zeros
from lqbr_control.kernels.target import host
from lqbr_control.optimize.gradient.closed_loop import ClosedLoop
from lqbr_control.optimize.gradient.first_order import total_gradient
from lqbr_control.optimize.gradient.knots import Knot
from lqbr_control.optimize.gradient.problem import Problem, require_room
from lqbr_control.optimize.gradient.rollout import KnotKernels, RolloutInputs, record, total_cost
from lqbr_control.optimize.gradient.second_order import sweep_hessian
from lqbr_control.optimize.gradient.worker import Worker
from lqbr_control.policies.policy import Policy

KNOTS_PER_THREAD = 1000  # with fewer knots of batches, waking a thread costs more than it saves
MAX_THREADS = 1024
LIVE_ARRAYS = (
    "starts",
    "start_weights",
    "models",
    "model_weights",
    "weights",
    "reference",
    "blocks",
)


class Trajectories(NamedTuple):
    """Every rollout of a policy. Starts vary fastest, then models, then noise samples."""

    states: np.ndarray  # (trajectories, horizon + 1, nx)
    controls: np.ndarray  # (trajectories, horizon, nu), after limits
    costs: np.ndarray  # (trajectories,), without the constraints' penalties


class BatchAudit(NamedTuple):
    """The record of one batch of W trajectories. Each array ends with the lane."""

    number: int  # of the batch
    probabilities: np.ndarray  # (W,): each trajectory's weight in the cost, 0 for a spare lane
    states: np.ndarray  # (horizon + 1, nx + memory, W)
    controls: np.ndarray  # (horizon, nu, W), after limits
    costs: np.ndarray  # (W,), without the constraints' penalties
    residuals: np.ndarray  # (horizon + 1, rows, W): how far value + shift is out of bounds
    violations: np.ndarray  # (horizon + 1, rows, W): how far the value itself is


class Objective:
    """A problem's cost J(p) under a policy, with its gradient and Hessian.

    p is the tunable entries of `blocks`, block after block. Evaluating at p stores it there.
    The kernels read the `LIVE_ARRAYS`: change them, and nothing is rebuilt. The cost includes the
    constraints' penalties at the present multipliers. Use an object from one thread at a time.
    """

    blocks: np.ndarray

    def __init__(self, problem: Problem, policy: Policy, threads: int | None = None) -> None:
        self.problem, self.structure = problem, policy.structure
        self._policy_dt = policy.dt
        self.loop = loop = ClosedLoop(problem, policy.structure)
        self.stage, self._end = Knot(loop, last=False), Knot(loop, last=True)
        self.starts, self.models = problem.start_rows(), problem.model_rows()
        self.start_weights = problem.start_probabilities()
        self.model_weights = problem.model_probabilities()
        self.reference = problem.reference_rows()
        self.weights = loop.cost.weights.values()
        self.weights[: len(problem.cost.weights)] = problem.weight_values()

        self.count = len(self.starts) * len(self.models) * problem.noise.samples
        width, knots = host().lanes, problem.horizon + 1
        batches = math.ceil(self.count / width)
        noisy, rows = loop.draws.numel(), len(loop.names)
        size = batches * knots * (noisy + rows) * width
        require_room("The noise and multipliers", size, "use fewer starts or a shorter horizon")
        self.shifts = aligned_zeros(batches, knots, rows, width)
        self._draws = aligned_zeros(batches, knots, noisy, width)
        self._costs = aligned_zeros(batches, width)
        # Drawing for one trajectory after another makes the noise the same at any vector width.
        random = np.random.default_rng(problem.noise.seed)
        if noisy:
            for draws in self._draws:
                draws[:] = random.standard_normal((width, knots, noisy)).transpose(1, 2, 0)

        if threads is None:
            threads = min(len(os.sched_getaffinity(0)), max(1, batches * knots // KNOTS_PER_THREAD))
        threads = min(whole_number("threads", threads, 1, MAX_THREADS), batches)
        self._spans = [
            (batches * i // threads, batches * (i + 1) // threads) for i in range(threads)
        ]
        self._pool = ThreadPoolExecutor(threads)  # starts no thread before it has work
        self._tunable = np.flatnonzero(self.structure.tunable)
        self.use_blocks(policy.blocks)

    def __setattr__(self, name: str, value: Any) -> None:
        """Assigning to an array that the kernels read writes into it."""
        if name not in LIVE_ARRAYS or name not in vars(self):
            super().__setattr__(name, value)
            return
        try:
            vars(self)[name][...] = value
        except ValueError:
            raise ProblemError(
                f"{name} has shape {vars(self)[name].shape}, not {np.shape(value)}: build a new "
                "optimizer to change its size."
            ) from None

    def use_blocks(self, blocks: ArrayLike) -> None:
        """Replace the blocks by a copy of these, which may be more or fewer."""
        policy = Policy(self.structure, np.asarray(blocks), self._policy_dt)
        # This bypasses __setattr__, which would write into the old array.
        vars(self)["blocks"] = self.problem.checked_blocks(policy)
        self._inputs = RolloutInputs(
            self.starts,
            self.start_weights,
            self.models,
            self.model_weights,
            int(self.problem.noise.samples),
            float(self.problem.discount) ** np.arange(self.problem.horizon + 1),
            self.blocks,
            self.weights,
            self.reference,
            self._draws,
            self.shifts,
            self._costs,
        )
        self._workers = [Worker(self.loop, self._inputs, *span) for span in self._spans]

    @property
    def parameters(self) -> np.ndarray:
        return self.blocks[:, self._tunable].ravel()

    @parameters.setter
    def parameters(self, p: np.ndarray) -> None:
        shape = len(self.blocks), len(self._tunable)
        if np.size(p) != shape[0] * shape[1]:
            raise ProblemError(f"p has {np.size(p)} numbers: give {shape[0] * shape[1]}.")
        self.blocks[:, self._tunable] = np.reshape(p, shape)

    @property
    def policy(self) -> Policy:
        return Policy(self.structure, self.blocks.copy(), self.models[0, self._dt].item())

    def cost(self, p: np.ndarray | None = None) -> float:
        """NaN or infinity if a rollout diverges."""
        step, inputs = self._step, self._inputs
        return self._sum(
            p, lambda worker: total_cost(*step, inputs, worker.batch, worker.first, worker.last)
        )

    def costs(self) -> np.ndarray:
        """Each trajectory's cost, penalties included."""
        self.cost()
        return self._costs.ravel()[: self.count].copy()

    def cost_and_gradient(self, p: np.ndarray | None = None) -> tuple[float, np.ndarray]:
        """For scipy.optimize.minimize(..., jac=True)."""
        kernels = (*self._step, self._adjoint, self._inputs)

        def work(worker: Worker) -> float:
            worker.first_order.gradient.fill(0.0)
            return total_gradient(
                *kernels, worker.batch, worker.first_order, worker.first, worker.last
            )

        return self._sum(p, work), self._gradient()

    def hessian(self, p: np.ndarray | None = None, exact: bool = True) -> np.ndarray:
        """The whole Hessian, or its Gauss-Newton part."""
        _, _, (hessian,) = self.expand(p, exact, coupled=True)
        return hessian

    def expand(
        self, p: np.ndarray | None, exact: bool, coupled: bool
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """The cost, the gradient and a stack of Hessians: one if coupled, or one for each block."""
        size = len(self._tunable) * (len(self.blocks) if coupled else 1)
        entries = size * len(self._tunable) * len(self.blocks)
        require_room("The Hessian", entries * (len(self._workers) + 3), "use the lbfgs method")
        stage, pattern = self.stage.second_order(exact)
        end, _ = self._end.second_order(exact)
        kernels = (*self._step, self._adjoint)
        inputs = self._inputs
        sweeps = {worker: worker.second_order(pattern, coupled) for worker in self._workers}

        def work(worker: Worker) -> float:
            batch, first_order, out = worker.batch, worker.first_order, sweeps[worker]
            total = 0.0
            first_order.gradient.fill(0.0)
            out.half.fill(0.0)
            for index in range(worker.first, worker.last):
                total += total_gradient(*kernels, inputs, batch, first_order, index, index + 1)
                sweep_hessian(
                    KnotKernels(stage, end), pattern, inputs, batch, index, first_order, out
                )
            return total

        cost = self._sum(p, work)
        half = np.reshape(sum(out.half for out in sweeps.values()), (-1, size, size))
        return cost, self._gradient(), half + half.transpose(0, 2, 1)

    def audits(self) -> Iterator[BatchAudit]:
        """Simulate each batch in turn. The arrays of one are overwritten by the next."""
        batch, inputs = self._workers[0].batch, self._inputs
        batches, knots, rows, width = self.shifts.shape
        nu = self.problem.plant.nu
        outputs = np.zeros((knots, nu + 1 + 2 * rows, width))
        controls, stage_costs, residuals, violations = np.split(
            outputs, [nu, nu + 1, nu + 1 + rows], axis=1
        )
        kernels = KnotKernels(self.stage.audit, self._end.audit)
        for index in range(batches):
            total_cost(*self._step, inputs, batch, index, index + 1)
            record(kernels, inputs, batch, index, outputs)
            costs = inputs.discounts @ stage_costs[:, 0]
            states = batch.states[:knots]
            yield BatchAudit(
                index, batch.probabilities, states, controls[:-1], costs, residuals, violations
            )

    def trajectories(self) -> Trajectories:
        """Simulate the present policy, and keep every state and control."""
        nx, nu = self.problem.plant.nx, self.problem.plant.nu
        size = 2 * self.count * len(self.reference) * (nx + nu)
        require_room("The trajectories", size, "ask for fewer starts at a time")
        parts = [
            (batch.states[:, :nx].copy(), batch.controls.copy(), batch.costs)
            for batch in self.audits()
        ]
        joined = (np.concatenate(part, axis=-1) for part in zip(*parts, strict=True))
        return Trajectories(*(np.moveaxis(array, -1, 0)[: self.count] for array in joined))

    @cached_property
    def _dt(self) -> slice:
        return self.problem.plant.parameters.span("dt")

    @cached_property
    def _step(self) -> tuple[KnotKernels, int]:
        return KnotKernels(self.stage.step, self._end.step), self.stage.distance

    @cached_property
    def _adjoint(self) -> KnotKernels:
        return KnotKernels(self.stage.adjoint, self._end.adjoint)

    def _gradient(self) -> np.ndarray:
        return np.ravel(sum(worker.first_order.gradient for worker in self._workers))

    def _sum(self, p: np.ndarray | None, work: Callable[[Worker], float]) -> float:
        """Store p, run `work` for each worker on its own thread, and add up the results."""
        if p is not None:
            self.parameters = p
        if len(self._workers) == 1:
            return work(self._workers[0])
        others = [self._pool.submit(work, worker) for worker in self._workers[1:]]
        try:
            return work(self._workers[0]) + sum(other.result() for other in others)
        finally:
            wait(others)  # after Ctrl-C, no thread may still be using the arrays
