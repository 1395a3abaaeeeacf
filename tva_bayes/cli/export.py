"""Write trials as libTVA's .dat files, or fits in the columns of libTVA's export.

FILE... becomes a .dat file for each subject. --fits becomes libtva_fits.txt.
"""

import argparse
from pathlib import Path

from tva_bayes.cli import options
from tva_bayes.cli.folder import run_in_folder
from tva_bayes.cli.reading import add_reading_options, read_from_options, refuse_reading_options
from tva_bayes.cli.saved import SavedFits, add_fits_option
from tva_bayes.cli.terminal import Status, say, warn
from tva_bayes.common.errors import InputError

_TABLE = "libtva_fits.txt"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_reading_options(parser, required=False)
    add_fits_option(parser)
    options.add_keep_option(parser)
    options.add_output_options(parser, default="exported")


def run(args: argparse.Namespace) -> int:
    from tva_bayes.analysis.libtva import libtva_table, write_libtva
    from tva_bayes.data import notes, write_dat
    from tva_bayes.data.export import dat_paths
    from tva_bayes.data.files.companion import companion_path
    from tva_bayes.data.keeping import left_out
    from tva_bayes.data.values import listing

    if not (args.files or args.fits):
        raise InputError("Name files of trials, or --fits with a folder of results.")
    if args.by:
        raise InputError("export has no use for --by. Choose trials with --where.")
    if args.where and args.files and args.fits:
        raise InputError("--where could mean the trials or the fits. Export them one at a time.")
    trials, fits = read_from_options(args) if args.files else None, SavedFits(args.fits, args)
    if trials is None:
        fits.choose(args)
        refuse_reading_options(args)
        if args.keep:
            raise InputError("--keep is for exporting trials.")
    table = libtva_table(fits) if args.fits else None
    paths = [] if trials is None else list(dat_paths(trials, "").values())

    def work(folder: Path) -> int:
        if trials is not None:
            for note in notes(trials):
                say(note)
            write_dat(trials, folder, keep=args.keep, overwrite=True)  # The folder is guarded.
            if dropped := left_out(trials, args.keep):
                say(f"Left out the columns {listing(dropped)}. To export one, name it with --keep.")
            say(f"Wrote a .dat file for each subject in {folder}.")
        if table is not None:
            write_libtva(table, folder / _TABLE, overwrite=True)
            say(f"Wrote {len(table)} rows of estimates to {folder / _TABLE}.")
            if unsound := int(table["SPD"].sum()):
                warn(f"{unsound} of them must not be trusted, and have SPD = 1.")
                return Status.NOT_CONVERGED
        return Status.OK if fits.is_complete else Status.NOT_CONVERGED

    writes = [path.name for path in (*paths, *map(companion_path, paths))]
    if args.fits:
        writes.append(_TABLE)
    return run_in_folder(
        args, {"trials": trials, "fits": fits.fingerprints(), "--keep": args.keep}, writes, work
    )
