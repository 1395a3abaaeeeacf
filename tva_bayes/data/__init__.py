"""The trials Dataset, with its readers, checks and writers."""

from tva_bayes.common.files import safe_file_name, write_table, write_text
from tva_bayes.data.checks import TrialCheck, check_trials
from tva_bayes.data.dataset import (
    MAX_ITEMS,
    covariate_frame,
    has_letters,
    make_trials,
    split_trials,
)
from tva_bayes.data.export import write_csv, write_dat
from tva_bayes.data.reading import read_trials
from tva_bayes.data.summaries import display_types, error_rate, exposure_levels
from tva_bayes.data.telling import notes

__all__ = [
    "MAX_ITEMS",
    "TrialCheck",
    "check_trials",
    "covariate_frame",
    "display_types",
    "error_rate",
    "exposure_levels",
    "has_letters",
    "make_trials",
    "notes",
    "read_trials",
    "safe_file_name",
    "split_trials",
    "write_csv",
    "write_dat",
    "write_table",
    "write_text",
]
