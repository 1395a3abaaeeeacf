"""The kernels that a model's machine code may call. Load them before loading it from the cache."""

from tva_bayes.race.likelihood import log_likelihood, pull_back
from tva_bayes.race.rows import batch_rows
from tva_bayes.race.substitution import substitute, substitute_back

CALLED_BY_NAME = log_likelihood, pull_back, batch_rows, substitute, substitute_back
