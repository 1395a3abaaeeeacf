"""The result that every estimator of the evidence returns."""

import math
from dataclasses import dataclass, replace
from typing import Self


@dataclass(frozen=True)
class Evidence:
    """A natural-log marginal likelihood and its Monte Carlo standard error.

    `reason` says why the estimate is not `reliable`, and is empty when it is.
    """

    log_evidence: float
    se: float
    reliable: bool = True
    reason: str = ""

    @classmethod
    def unavailable(cls, reason: str) -> Self:
        """No estimate at all: both numbers are NaN."""
        return cls(math.nan, math.nan, reliable=False, reason=reason)

    def flagged(self, *reasons: str) -> Self:
        """This estimate, marked unreliable if there is any reason."""
        if not reasons:
            return self
        return replace(
            self, reliable=False, reason="; ".join(filter(None, [self.reason, *reasons]))
        )
