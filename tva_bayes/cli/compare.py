"""Find out which models the trials support, for each subject and for the sample.

By default it compares the paper's four: traditional or free K, with constant or Gaussian t0.
In change detection it compares a traditional K with lapses to a free K without, and in temporal
order, the models with and without lapses and tau.
FILE may also be saved fits (.nc), or folders of them. For group models, give saved group fits
or add --group.
"""

import argparse
import itertools
from pathlib import Path
from typing import TYPE_CHECKING

from tva_bayes.cli import group_compare
from tva_bayes.cli.folder import run_in_folder
from tva_bayes.cli.options import (
    add_model_options,
    add_run_options,
    model_from_options,
    sampler_from_options,
)
from tva_bayes.cli.reading import add_reading_options, read_from_options, refuse_reading_options
from tva_bayes.cli.saved import SavedFits, fits_in
from tva_bayes.cli.terminal import Status, say, warn
from tva_bayes.common.errors import InputError

if TYPE_CHECKING:
    from tva_bayes.model.specification import Model

_SUBJECTS = "subjects"
_ABOUT_THE_STUDY = ("test", "timed", "simultaneous")
_INHERITED = ("lapses", "guessing", "tau", "window")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_reading_options(parser)
    parser.conflict_handler = "resolve"  # Three of the usual options can be repeated here.
    add_model_options(parser)
    add = parser.add_argument_group("what to compare").add_argument
    add(
        "--model",
        action="append",
        default=[],
        dest="models",
        metavar="FILE.toml",
        help="repeat it to compare these models; one alone stands for its four variants",
    )
    for name, usual in ("capacity", "traditional,free"), ("threshold", "constant,gaussian"):
        add(
            f"--{name}",
            action="extend",
            type=lambda text: [kind.strip() for kind in text.split(",")],
            default=[],
            dest=f"{name}_kinds",
            metavar="KINDS",
            help=f"the kinds of {name} to try (default: {usual})",
        )
    add(
        "--replicates",
        type=int,
        metavar="N",
        help="simulated data sets behind each subject's calibrated p-values (default: 19)",
    )
    group_compare.add_arguments(parser)
    add_run_options(parser)


def _saved_fits(args: argparse.Namespace) -> list[Path]:
    are_fits = [path.suffix.lower() == ".nc" or fits_in(path) for path in map(Path, args.files)]
    if not any(are_fits):
        return []
    if not all(are_fits):
        raise InputError("Give either saved fits or files of trials, not both.")
    (fits := SavedFits(args.files, args)).choose(args)
    refuse_reading_options(args)
    return fits.paths


def _models(args: argparse.Namespace, fits: list[Path]) -> list[Model]:
    """Each model file, as changed by the other options, in each variant that is asked for.

    A variant that is set beside saved fits has the first one's other options, by default.
    """
    from tva_bayes.inference.saved.storage import load_fit
    from tva_bayes.inference.view import FitView
    from tva_bayes.model.specification import Model
    from tva_bayes.tasks.catalogue import REPORT

    if args.name:
        raise InputError("--name cannot name several models. Put each name in its model file.")
    models, saved = [], FitView(load_fit(fits[0])).stated_model if fits else Model()
    if saved.task != REPORT:
        args.task = args.task or saved.task
    facts = {n: v for n in _ABOUT_THE_STUDY if (v := getattr(saved, n)) != getattr(Model(), n)}
    for file in args.models or [None]:
        base = model_from_options(own := argparse.Namespace(**vars(args), model=file))
        args.task = own.task
        base = base.replace(**{k: v for k, v in facts.items() if getattr(args, k) is None})
        kinds = {option: getattr(args, f"{option}_kinds") for option in ("capacity", "threshold")}
        if fits or len(args.models) > 1:
            if not any(kinds.values()):
                named = base.replace(name=base.name or Path(file).stem) if file else base
                if named != Model(task=base.task, **facts):
                    models.append(named)
                continue
            usual = [base.to_dict()]
            if fits and not file:
                unstated = [name for name in _INHERITED if getattr(args, name) is None]
                base = base.replace(**{name: getattr(saved, name) for name in unstated})
        elif base.task != REPORT:
            if not any(kinds.values()):
                return base.rivals()
            usual = [base.to_dict()]
        else:
            if args.alphabet and not base.wants("guess"):
                raise InputError("These models have no guessing. Add --guessing to --alphabet.")
            base, usual = base.as_in_the_paper(group=args.group), list(base.kind.rivals)
        capacities, thresholds = (
            dict.fromkeys(given or [options[name] for options in usual])
            for name, given in kinds.items()
        )
        for capacity, threshold in itertools.product(capacities, thresholds):
            like = [] if fits or base.task == REPORT else base.rivals()
            own_base = next((rival for rival in like if rival.capacity == capacity), base)
            models.append(own_base.variant(capacity=capacity, threshold=threshold))
    return models


def run(args: argparse.Namespace) -> int:
    from tva_bayes.analysis.comparison import running as comparing
    from tva_bayes.analysis.comparison.candidates import from_fits, from_trials
    from tva_bayes.analysis.comparison.ratio_tests import REPLICATES
    from tva_bayes.data.values import listing
    from tva_bayes.inference.many_subjects import is_worth_retrying
    from tva_bayes.report.comparison.conclusion import conclusion, unreliable_subjects
    from tva_bayes.report.comparison.page import FILES, write_comparison

    replicates = REPLICATES if args.replicates is None else args.replicates
    settings = comparing.checked_settings(sampler_from_options(args), replicates, args.seed)
    fits = _saved_fits(args)
    models = _models(args, fits)
    if group_compare.is_wanted(args, fits):
        return group_compare.run(args, fits, models)
    trials = None if fits else read_from_options(args)
    subjects = from_fits(fits, models) if trials is None else from_trials(trials, models, args.by)

    def work(folder: Path) -> int:
        comparison = comparing.compare_subjects(
            subjects,
            settings,
            cores=args.cores,
            scheduler=args.scheduler,
            folder=folder / _SUBJECTS,
        )
        # The folder is guarded already, and holds nothing but this run's own files.
        write_comparison(comparison, folder, trials=trials, overwrite=True)
        for sentence in conclusion(comparison):
            say(sentence)
        say(f"The report is {folder / 'report.html'}.")
        if left_out := unreliable_subjects(comparison):
            warn(f"Left out for unreliable evidence: {listing(left_out, 12, '; ')}.")
        if comparison.evidence[["problems", "notes"]].map(is_worth_retrying).any(axis=None):
            return Status.SYSTEM
        return Status.NOT_CONVERGED if left_out else Status.OK

    decisive = {
        "trials": [trials, args.by],
        "fits": [subject.sources for subject in subjects if subject.sources],
        "models": models,
        **settings._asdict(),
    }
    writes = [*FILES, *(f"{_SUBJECTS}/{comparing.file_name(subject)}" for subject in subjects)]
    return run_in_folder(args, decisive, writes, work)
