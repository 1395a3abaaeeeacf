"""The result of a comparison: each subject's findings as tables, and what they say together."""

import functools
import itertools
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import softmax

from tva_bayes.analysis.comparison.findings import BLANK_ROW, Findings
from tva_bayes.analysis.comparison.ratio_tests import calibrated_sum_p, chi_square_test
from tva_bayes.analysis.comparison.selection import select_models
from tva_bayes.analysis.evidence.marginal import METHODS
from tva_bayes.analysis.evidence.sensitivity import ALTERNATIVES
from tva_bayes.common.errors import unknown
from tva_bayes.data.names import apart
from tva_bayes.model.bound import BoundModel

MEASURES = dict.fromkeys([*METHODS, "elpd_loo"], 1.0) | {"aic": -0.5, "bic": -0.5}
"""Each measure's factor to a log scale on which higher is better."""

_TEST = ["simpler", "larger", "chi2", "df", "z", "p_chi2", "p_calibrated"]
_AXES = ["exposure", "set_size", "soa"]
_COLUMNS = {
    "evidence": ["model", "capacity", "threshold", *BLANK_ROW],
    "tests": [*_TEST, "reliable", "problems", "simulated"],
    "sensitivity": ["model", "prior", "change", "change_se", "reliable", "problems"],
    "curves": ["model", *_AXES, "score"],
    "observed": ["display", *_AXES, "score", "score_se"],
}
_PAIR = ["model", "against", "prior", "log_bf", "log_bf_se", "change", "reliable"]
_SELECTION = ["best_for", "frequency", "exceedance", "protected_exceedance", "sum_log_bf"]
_TAKEN = {*_PAIR, "probability", *itertools.chain(*_COLUMNS.values())}


class Comparison:
    """Tables are pandas, and begin with the `keys` that name a subject. Logs are natural."""

    def __init__(
        self,
        bound_models: Mapping[str, BoundModel],
        findings: Sequence[tuple[Mapping[str, str], Findings]],
        seed: int = 0,
    ) -> None:
        """`bound_models` are the models by label, as they apply to the first subject."""
        self.bound_models, self.seed = dict(bound_models), seed
        self.models = {label: bound.model for label, bound in bound_models.items()}
        self.keys = [apart(name, _TAKEN) for name in findings[0][0]]
        self.subjects = pd.DataFrame([key.values() for key, _ in findings], columns=self.keys)
        # Each table's index is the subject's position.
        self._tables = {
            name: pd.DataFrame(
                [row for _, found in findings for row in found[name]],
                index=[i for i, (_, found) in enumerate(findings) for _ in found[name]],
                columns=columns,
            )
            for name, columns in _COLUMNS.items()
        }
        unused = self._tables["observed"].columns[self._tables["observed"].isna().all()]
        for name in "curves", "observed":  # Scores are drawn against one of these.
            self._tables[name] = self._tables[name].drop(columns=unused.intersection(_AXES))

    def __repr__(self) -> str:
        counted = f"{len(self.scores().dropna())} of {len(self.subjects)} subjects"
        return f"Comparison by bridge sampling, over {counted}:\n{self.selection().round(3)}"

    def _keyed(self, table: pd.DataFrame) -> pd.DataFrame:
        keys = self.subjects.loc[table.index].reset_index(drop=True)
        return pd.concat([keys, table.reset_index(drop=True)], axis=1)

    def wide(self, column: str) -> pd.DataFrame:
        """A column of `evidence`, with a row for each of `subjects` and a column for each model."""
        table = self.evidence if column in ("log_bf", "probability") else self._tables["evidence"]
        values = table[column].to_numpy().reshape(len(self.subjects), -1)
        return pd.DataFrame(values, columns=pd.Index(list(self.models), name="model"))

    def scores(self, measure: str = "bridge", prior: str | None = None) -> pd.DataFrame:
        """`wide`, on a log scale where higher is better, and NaN wherever it is unreliable.

        `prior` is one of `priors`, for the bridge.
        """
        if measure not in MEASURES:
            raise unknown("measure", measure, MEASURES)
        trusted = self.wide("ml_reliable" if measure in ("aic", "bic") else f"{measure}_reliable")
        scores = self.wide(measure).where(trusted) * MEASURES[measure]
        if prior is None:
            return scores
        return scores + self._under(prior, "change").where(self._under(prior, "reliable") > 0)

    @property
    def priors(self) -> list[str]:
        """The other priors that were tried."""
        tried = set(self._tables["sensitivity"]["prior"])
        return [name for name in ALTERNATIVES if name in tried]

    def _under(self, prior: str, column: str) -> pd.DataFrame:
        """A model that a prior does not touch has a change of 0, and reliably so."""
        if prior not in self.priors:
            raise unknown("prior", prior, self.priors)
        rows = self._tables["sensitivity"][self._tables["sensitivity"]["prior"] == prior]
        values = np.full((len(self.subjects), len(self.models)), float(column == "reliable"))
        places = [list(self.models).index(label) for label in rows["model"]]
        values[rows.index, places] = rows[column]
        return pd.DataFrame(values, columns=self.wide("bridge").columns)

    @functools.cached_property
    def evidence(self) -> pd.DataFrame:
        """A row for each subject and model. `log_bf` is against the subject's best model.

        It and `probability` are blank unless the bridge is reliable for all of a subject's models.
        """
        scores, table = self.scores().to_numpy(), self._keyed(self._tables["evidence"])
        place = len(self.keys) + _COLUMNS["evidence"].index("bridge_reliable") + 1
        table.insert(place, "log_bf", (scores - scores.max(axis=1, keepdims=True)).ravel())
        table.insert(place + 1, "probability", softmax(scores, axis=1).ravel())
        return table

    def to_xarray(self) -> xr.Dataset:
        """`evidence` by subject and model."""
        table = self.evidence.astype(dict.fromkeys([*self.keys, "model"], object))
        found = xr.Dataset.from_dataframe(table.set_index([*self.keys, "model"]))
        return found.reindex(model=list(self.models))

    @functools.cached_property
    def bayes_factors(self) -> pd.DataFrame:
        """Each subject's log Bayes factor for each pair, under the stated priors and the others."""
        bridge, errors, parts = self.wide("bridge"), self.wide("bridge_se") ** 2, []
        for prior in (None, *self.priors):
            change = self._under(prior, "change") if prior else 0 * errors
            variance = errors + (self._under(prior, "change_se") ** 2 if prior else 0)
            trusted = self.scores(prior=prior).notna()
            for against, model in itertools.combinations(self.models, 2):
                moved = change[model] - change[against]
                values = (
                    *(model, against, prior or "stated"),
                    bridge[model] - bridge[against] + moved,
                    (variance[model] + variance[against]) ** 0.5,
                    moved,
                    trusted[model] & trusted[against],
                )
                parts.append(pd.DataFrame(dict(zip(_PAIR, values, strict=True))))
        return self._keyed(pd.concat(parts).sort_index(kind="stable"))

    def selection(self, measure: str = "bridge", prior: str | None = None) -> pd.DataFrame:
        """Random-effects model selection, over the subjects with reliable scores for every model.

        `best_for` counts subjects, as the paper's Table 1 does. `sum_log_bf` is against the best
        model, and assumes that one model holds for everyone. `attrs` has the `omnibus_risk`.
        """
        scores = self.scores(measure, prior).dropna()
        table = pd.DataFrame(np.nan, index=scores.columns, columns=_SELECTION)
        table["best_for"] = np.bincount(scores.to_numpy().argmax(axis=1), minlength=len(table))
        table.attrs["omnibus_risk"] = np.nan
        if len(scores):
            found = select_models(scores)
            table["frequency"], table["exceedance"] = found.expected_frequencies, found.exceedance
            table["protected_exceedance"] = found.protected_exceedance
            table["sum_log_bf"] = scores.sum() - scores.sum().max()
            table.attrs["omnibus_risk"] = found.omnibus_risk
        return table

    @property
    def tests(self) -> pd.DataFrame:
        """Each subject's likelihood-ratio tests."""
        return self._keyed(self._tables["tests"].drop(columns="simulated"))

    @functools.cached_property
    def summed_tests(self) -> pd.DataFrame:
        """The tests summed over the subjects for whom they are reliable."""
        tests, rows = self._tables["tests"], []
        for pair, own in tests[tests["reliable"].astype(bool)].groupby(_TEST[:2], sort=False):
            simulated, rng = np.array(own["simulated"].tolist()), np.random.default_rng(self.seed)
            rows.append(
                dict(zip(_TEST[:2], pair, strict=True))
                | chi_square_test(float(own["chi2"].sum()), int(own["df"].sum()))
                | {"p_calibrated": calibrated_sum_p(own["chi2"].to_numpy(), simulated, rng)}
                | {"subjects": len(own), "significant": int((own["p_calibrated"] <= 0.05).sum())}
            )
        return pd.DataFrame(rows, columns=[*_TEST, "subjects", "significant"])

    @property
    def replicates(self) -> int:
        return max(map(len, self._tables["tests"]["simulated"]), default=0)

    @property
    def curves(self) -> pd.DataFrame:
        """Each model's fitted mean score against exposure, for the display of `observed`."""
        return self._keyed(self._tables["curves"])

    @property
    def observed(self) -> pd.DataFrame:
        return self._keyed(self._tables["observed"])
