import numba
import numpy as np

from tva_bayes.race.compiling import kernel
from tva_bayes.race.linking import helpers_left_unfinished


def has_machine_code(function):
    (compiled,) = function.overloads.values()
    return bool(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


def test_an_unfinished_helper_serves_its_callers_then_and_later():
    squares = kernel(lambda count: np.arange(count) ** 2)
    with helpers_left_unfinished():
        assert numba.njit(lambda count: squares(count).sum())(4) == 14
    assert not has_machine_code(squares)

    doubled = kernel(lambda count: 2 * squares(count))
    assert list(numba.njit(lambda count: doubled(count))(3)) == [0, 2, 8]
    assert has_machine_code(doubled)
