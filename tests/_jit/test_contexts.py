from itertools import product
from typing import NamedTuple

import numba
import numpy as np
import pytest

from minergy._jit import inline, kernel, unsigned


class Counts(NamedTuple):
    values: np.ndarray
    is_open: bool


class Ledger(NamedTuple):
    step: np.uint8
    counts: Counts
    shares: tuple[np.ndarray, np.ndarray]


@kernel
def swap_entry(array, i, j, k, value):
    old = array[i, unsigned(j), k]
    array[i, unsigned(j), k] = value
    return old


@inline
def _book(ledger, i):
    ledger.counts.values[i] += ledger.step if ledger.counts.is_open else 0
    ledger.shares[1][i] = ledger.shares[0][-1]


@kernel
def book(ledger, i):
    _book(ledger, i)


@pytest.mark.parametrize(("dtype", "order"), [(np.int16, "C"), (bool, "C"), (np.float32, "F")])
def test_entries_are_those_of_numpy(dtype, order):
    array = np.array(np.arange(24).reshape(2, 3, 4) % 5, dtype, order=order)
    expected = array.copy()
    for value, (i, j, k) in enumerate(product(range(-2, 2), range(3), range(-4, 4))):
        assert swap_entry(array, np.int8(i), j, k, value % 7) == expected[i, j, k]
        expected[i, j, k] = value % 7
        assert np.array_equal(array, expected)


def test_a_nested_state_reaches_a_helper_whole():
    ledger = Ledger(np.uint8(200), Counts(np.zeros(3, np.int64), True), (np.array([1.5, 2.5]), np.zeros(3)))
    book(ledger, -2)
    assert ledger.counts.values.tolist() == [0, 200, 0]
    assert ledger.shares[1].tolist() == [0, 2.5, 0]


def test_other_numba_code_is_compiled_as_ever():
    book(Ledger(np.uint8(1), Counts(np.zeros(1, np.int64), True), (np.zeros(1), np.zeros(1))), 0)
    doubled = numba.njit(lambda counts: 2 * counts.values)
    assert numba.njit(lambda counts: doubled(counts) + 1)(Counts(np.arange(3), True)).tolist() == [1, 3, 5]


@kernel
def extremes(x, y, z):
    return min(x, y), max(x, y), min(x, y, z), max(z, 1, x)


@pytest.mark.parametrize(
    "values",
    [(1.5, np.nan, -2.0), (np.nan, 1.5, np.inf), (np.int8(-3), np.uint8(200), 2**40), (3, np.float32(2.5), -0.5)],
)
def test_min_and_max_are_those_of_python(values):
    np.testing.assert_array_equal(extremes(*values), extremes.py_func(*values))


def test_min_of_a_tuple_is_refused():
    with pytest.raises(numba.TypingError):
        kernel(lambda pair: min(pair))((1, 2))


def test_the_options_of_other_code_do_not_reach_a_kernel(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def is_finite(x):
        return x - x == 0

    numba.extending.register_jitable(is_finite)
    assert not kernel(lambda x: is_finite(x))(np.inf)
    assert numba.njit(lambda x: is_finite(x), fastmath=True)(np.inf)
    assert kernel(lambda x: not is_finite(x))(np.inf)


def test_numbas_own_subroutines_are_not_shared_with_other_code(tmp_path, monkeypatch):
    """Numba keeps one function behind `**` for all callers, with the options of the first."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert numba.njit(lambda x, n: x**n, fastmath=True, error_model="numpy")(2.0, 3) == 8
    power = kernel(lambda x, n: x**n)
    assert power(2.0, 3) == 8
    assert " fast " not in power.inspect_llvm(power.signatures[0])
