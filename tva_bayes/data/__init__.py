"""The trials Dataset, with its readers, checks and writers."""

from typing import Any

import tva_bayes
from tva_bayes.common.files import safe_file_name, write_table, write_text
from tva_bayes.data.checks import TrialCheck
from tva_bayes.data.dataset import (
    MAX_ITEMS,
    covariate_frame,
    has_letters,
    make_trials,
    split_trials,
)
from tva_bayes.data.export import write_dat
from tva_bayes.data.summaries import display_types, error_rate, exposure_levels
from tva_bayes.data.telling import notes

__all__ = [
    "MAX_ITEMS",
    "TrialCheck",
    "covariate_frame",
    "display_types",
    "error_rate",
    "exposure_levels",
    "has_letters",
    "make_trials",
    "notes",
    "safe_file_name",
    "split_trials",
    "write_dat",
    "write_table",
    "write_text",
]


def __getattr__(name: str) -> Any:
    """These serve every task, so they live with the tasks. Users' scripts import them from here."""
    if name not in ("read_trials", "check_trials", "write_csv"):
        raise AttributeError(name)
    return getattr(tva_bayes, name)
