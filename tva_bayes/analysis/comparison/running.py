"""Comparing models on many subjects: in parallel, resumably, and with flat memory."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import xarray as xr

from tva_bayes.analysis.comparison.candidates import (
    Saved,
    Subject,
    from_fits,
    from_trials,
)
from tva_bayes.analysis.comparison.findings import Findings, Settings, examine
from tva_bayes.analysis.comparison.ratio_tests import REPLICATES
from tva_bayes.analysis.comparison.tables import Comparison
from tva_bayes.backend.nuts import Sampler
from tva_bayes.common.checking import check_seed
from tva_bayes.common.errors import InputError
from tva_bayes.common.workers import run_resumably
from tva_bayes.data import write_text
from tva_bayes.inference.many_subjects import file_stem, is_worth_retrying
from tva_bayes.inference.one_subject import fingerprint
from tva_bayes.model.bound import bound_model
from tva_bayes.model.specification import Model

MOST_REPLICATES = 9999


class _Task(NamedTuple):
    subject: Subject
    settings: Settings
    cores: int | None
    path: Path | None


def checked_settings(sampler: Sampler | None, replicates: int, seed: int) -> Settings:
    check_seed(seed)
    if not isinstance(replicates, int) or not 0 <= replicates <= MOST_REPLICATES:
        raise InputError(f"replicates must be a whole number from 0 to {MOST_REPLICATES}.")
    return Settings(sampler or Sampler(), replicates, seed)


def subject_fingerprint(subject: Subject, settings: Settings) -> str:
    """Equal for findings that come out the same."""
    fits = [
        (label, fingerprint(each.trials, each.model, "nuts", settings.sampler, settings.seed))
        for label, each in subject.candidates.items()
    ]
    parts = [fits, subject.sources, settings.replicates]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def file_name(subject: Subject) -> str:
    return f"{file_stem(subject.key)}.json"


def _examine(task: _Task) -> Findings:
    return examine(task.subject.candidates, task.settings, task.cores)


def _save(task: _Task, findings: Findings) -> Findings:
    if task.path and not is_worth_retrying(json.dumps(findings)):
        record = {"fingerprint": subject_fingerprint(task.subject, task.settings)}
        write_text(json.dumps(record | findings), task.path)
    return findings


def _reload(task: _Task) -> Findings:
    """Empty if there is no file, or a damaged one."""
    try:
        record = dict(json.loads(task.path.read_bytes())) if task.path else {}
    except FileNotFoundError, ValueError, TypeError:
        return {}
    if record and record.pop("fingerprint", "") != subject_fingerprint(task.subject, task.settings):
        raise InputError(
            f"{task.path} holds results for other trials or settings. Choose another folder, or "
            "ask to overwrite."
        )
    return record


def compare_subjects(
    subjects: Sequence[Subject],
    settings: Settings,
    *,
    cores: int | None = None,
    scheduler: str | None = None,
    folder: str | PathLike[str] | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Comparison:
    own_cores = cores if len(subjects) == 1 and not scheduler else 1
    paths = [None if folder is None else Path(folder).absolute() / file_name(s) for s in subjects]
    tasks = [_Task(s, settings, own_cores, path) for s, path in zip(subjects, paths, strict=True)]
    done = run_resumably(
        tasks,
        is_saved=lambda task: not overwrite and bool(_reload(task)),
        compute=_examine,
        save=_save,
        reload=_reload,
        cores=cores,
        scheduler=scheduler,
        title="Comparing" if progress else None,
    )
    bound_models = {
        label: bound_model(c.model, c.trials) for label, c in subjects[0].candidates.items()
    }
    return Comparison(
        bound_models, [(s.key, done[i]) for i, s in enumerate(subjects)], settings.seed
    )


def compare(
    source: xr.Dataset | Iterable[Saved],
    models: Model | Iterable[Model] | None = None,
    *,
    by: str | Iterable[str] | None = (),
    sampler: Sampler | None = None,
    replicates: int = REPLICATES,
    seed: int = 0,
    cores: int | None = None,
    scheduler: str | None = None,
    folder: str | PathLike[str] | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Comparison:
    """Which models each subject's trials support, and the sample's, by every method.

    Parameters
    ----------
    source
        Trials; or fits of the same trials, or their files.
    models
        A list of models. For trials the default is the paper's four, or another task's usual ones,
        and one model stands for those variants of it. With fits, these are added to the fits' own.
    replicates
        Simulated data sets behind each subject's calibrated p-values.
    folder
        Each subject's findings are saved there, and the same call goes on where it stopped.

    The rest are as in `fit_subjects`.
    """
    settings = checked_settings(sampler, replicates, seed)
    if isinstance(source, xr.Dataset):
        if isinstance(models, Model | None):
            models = (models or Model()).for_trials(source).rivals()
        subjects = from_trials(source, list(models), by)
    elif isinstance(source, str | PathLike | xr.DataTree):
        raise InputError("compare takes trials, as read_trials gives them, or a list of fits.")
    elif by:
        raise InputError("Fits cannot be split: by is for trials.")
    else:
        subjects = from_fits(source, [models] if isinstance(models, Model) else list(models or ()))
    return compare_subjects(
        subjects,
        settings,
        cores=cores,
        scheduler=scheduler,
        folder=folder,
        overwrite=overwrite,
        progress=progress,
    )
