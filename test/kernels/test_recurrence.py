from typing import NamedTuple

import casadi as ca
import pytest

from lqbr_control.kernels.recurrence import CompiledRecurrence, Recurrence


class Summary(NamedTuple):
    total: float
    is_large: float


def test_a_record_is_read_by_name_and_states_move_only_on_commit():
    kernel = Recurrence()
    total = kernel.advance("total", kernel.state("total") + ca.sum1(kernel.input("terms", 2)))
    kernel.output_record(Summary(total, total > 5))
    compiled = CompiledRecurrence("running sum", kernel, [], [])
    read = compiled.reader(Summary)
    compiled.inputs.terms[:] = 1, 2
    compiled.run()
    compiled.run()
    first = read()
    compiled.commit()
    compiled.run()
    assert (first.total, first.is_large) == (3, 0)
    assert (read().total, read().is_large) == (6, 1)


def test_a_record_with_a_vector_in_it_is_refused():
    kernel = Recurrence()
    with pytest.raises(TypeError, match="field of Summary must be one scalar"):
        kernel.output_record(Summary(kernel.input("terms", 2), 0))
