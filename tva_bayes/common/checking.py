"""Checks on the numbers that users pass."""

import numbers

from tva_bayes.common.errors import InputError


def check_count(name: str, value: object, lowest: int, highest: int) -> int:
    if not isinstance(value, numbers.Integral) or not lowest <= int(value) <= highest:
        raise InputError(
            f"{name} must be a whole number from {lowest} to {highest:,}, not {value!r}."
        )
    return int(value)


def check_seed(seed: int) -> None:
    if not isinstance(seed, numbers.Integral) or not 0 <= int(seed) < 2**63:
        raise InputError(f"The seed must be a whole number from 0 to 2**63 − 1, not {seed!r}.")
