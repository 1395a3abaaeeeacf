"""The file beside an exported .dat file that keeps what its five columns cannot hold."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from tva_bayes.common.errors import InputError
from tva_bayes.common.files import never_a_formula
from tva_bayes.data.files.cells import Row

COMPANION_SUFFIX = ".dat.json"


def companion_path(dat: Path) -> Path:
    return dat.with_name(dat.stem + COMPANION_SUFFIX)


def _fingerprint(rows: Iterable[Sequence[str]]) -> str:
    return hashlib.sha256("\n".join("\t".join(row[:5]) for row in rows).encode()).hexdigest()


def companion_text(rows: Iterable[Sequence[str]], columns: dict[str, list[str]]) -> str:
    return json.dumps({"trials_sha256": _fingerprint(rows), "columns": columns})


def read_companion(dat: Path, rows: Iterable[Row]) -> dict[str, list[str]] | None:
    """The further columns of a .dat file, if it has a companion."""
    path = companion_path(dat)
    if not path.is_file():
        return None
    cells = [row for _, row in rows]
    try:
        content = json.loads(path.read_bytes())
        # Protected like the cells of a table, since reading takes that protection off again.
        columns = {
            name: [never_a_formula(str(value)) for value in values]
            for name, values in content["columns"].items()
        }
        fits = content["trials_sha256"] == _fingerprint(cells)
    except (ValueError, KeyError, TypeError, AttributeError, OSError) as error:
        raise InputError(f"{path.name} is damaged ({error}). Export the trials again.") from error
    if not fits or any(len(values) != len(cells) for values in columns.values()):
        raise InputError(
            f"{dat.name} has changed since it was exported, so {path.name}, which holds its "
            f"{', '.join(columns)}, no longer fits. Export again, or delete {path.name}."
        )
    return columns
