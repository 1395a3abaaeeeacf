"""Saved fits, as the command line names them."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from tva_bayes.cli.folder import RECORD, missing_fits, note_input
from tva_bayes.cli.terminal import say, warn
from tva_bayes.common.errors import InputError

if TYPE_CHECKING:
    import xarray as xr


def add_fits_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--fits", action="append", default=[], metavar="PATH",
        help="a folder that fit or group wrote, or one saved fit (.nc); may be repeated",
    )  # fmt: skip


def fits_in(folder: Path) -> list[Path]:
    is_results = (folder / RECORD).exists()
    found = sorted(folder.glob("*.nc"))
    if any(path.name.startswith("group.") for path in found):
        found = [path for path in found if not path.name.startswith("norms.")]
    return found or (sorted(folder.glob("fits/*.nc")) if is_results else [])


class SavedFits:
    """Fits that are read one at a time. It tells the user of any that their folders lack."""

    def __init__(self, names: list[str], args: argparse.Namespace) -> None:
        from tva_bayes.data.values import listing

        self.paths: list[Path] = []
        self.is_complete = True
        for path in map(Path, names):
            if path.resolve() == Path(args.out).resolve():
                raise InputError(f"{path} holds the fits. Choose another --out.")
            if not ((found := fits_in(path)) or path.is_file()):
                raise InputError(f"There are no saved fits (.nc files) in {path}.")
            self.paths += found or [path]
            if found and (missing := missing_fits(path.parent if path.name == "fits" else path)):
                warn(f"LEFT OUT: {path} lacks {listing(missing)}. Its estimates.csv may say why.")
                self.is_complete = False
        note_input(args, self.paths)

    def __iter__(self) -> Iterator[xr.DataTree]:
        from tva_bayes.inference.saved.storage import load_fit

        return map(load_fit, self.paths)

    def fingerprints(self) -> list[str]:
        from tva_bayes.inference.saved.storage import load_fit, saved_fingerprint

        # `load_fit` says what is wrong with a file that has no fingerprint.
        return [saved_fingerprint(path) or str(load_fit(path).attrs) for path in self.paths]

    def choose(self, args: argparse.Namespace) -> None:
        """Keep the fits whose trials meet `args.where`, which is then spent."""
        import pandas as pd

        from tva_bayes.data import covariate_frame
        from tva_bayes.data.dataset import refuse_dropped
        from tva_bayes.data.telling import Notes
        from tva_bayes.data.where import choose, column_in, kept_rows
        from tva_bayes.inference.view import FitView

        if not args.where:
            return
        frames = {}
        for position, fit in enumerate(self):
            refuse_dropped(trials := FitView(fit).trials, map(column_in, args.where))
            frames[position] = covariate_frame(trials)
        rows, notes = pd.concat(frames).droplevel(1), Notes()
        plain = rows.reset_index(drop=True)
        kept = kept_rows([choose(text, plain) for text in args.where], plain, notes)
        share = pd.Series(kept).groupby(rows.index.to_numpy()).mean().to_numpy()
        for path in (path for path, own in zip(self.paths, share, strict=True) if 0 < own < 1):
            raise InputError(f"--where keeps only some trials of {path}. Use it when you fit.")
        for note in notes.full:
            say(note)
        self.paths = [path for path, own in zip(self.paths, share, strict=True) if own]
        args.where = []
