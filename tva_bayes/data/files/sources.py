"""From what the user points at to one frame of text cells, a row a trial."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

import pandas as pd

from tva_bayes.common.errors import InputError
from tva_bayes.common.files import PROTECTED_FORMULA
from tva_bayes.data.files.cells import FOREIGN_SUFFIXES, WORKBOOK_SUFFIXES, Row, Sheet, open_sheets
from tva_bayes.data.files.companion import COMPANION_SUFFIX, companion_path, read_companion
from tva_bayes.data.files.header import REPORT_ROLES, Columns, Header, NoTrialsError, Roles
from tva_bayes.data.files.layout import Remarks, Table, find_table, table_under
from tva_bayes.data.files.pattern import NamePattern
from tva_bayes.data.names import RESERVED, covariate_name
from tva_bayes.data.telling import Notes
from tva_bayes.data.values import count, labels, listing, natural

type PathName = str | PathLike[str]

_DATA_SUFFIXES = (".dat", ".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES, *FOREIGN_SUFFIXES[:2])
_BATCH = 20_000
_DEFAULTS = {"condition": "", "distractors": "", "masked": "true", "letters_known": "true"}


@dataclass
class Collector:
    """Gathers rows of many tables. Python's strings are large, so they are packed in batches."""

    notes: Notes
    roles: Roles
    remarks: Remarks = field(default_factory=Remarks)
    sources: list[str] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    """Every file that was read."""
    _headers: dict[tuple[str, ...], int] = field(default_factory=dict)
    _packed: list[pd.DataFrame] = field(default_factory=list)
    _pending: dict[str, list[object]] = field(default_factory=dict)
    _spellings: dict[str, str] = field(default_factory=dict)

    def add(
        self,
        table: Table,
        source: str,
        defaults: dict[str, str],
        fields: dict[str, str],
        companion: dict[str, list[str]] | None = None,
    ) -> None:
        """Add a table, with `defaults` for columns it lacks and `fields` from its file's name."""
        rows = 0
        for batch in itertools.batched(table.rows, _BATCH, strict=False):
            cells = list(zip(*(row for _, row in batch), strict=True))
            part: dict[str, Sequence[object]] = {n: cells[i] for n, i in table.names.items()}
            part |= {name: v[rows : rows + len(batch)] for name, v in (companion or {}).items()}
            for name in fields.keys() & part.keys():
                part[covariate_name(name, part)] = part.pop(name)
            has_distractors = any(re.match("@?distractors|@is_target|@D", name) for name in part)
            kind = {
                "@unnamed": "" if "subject" in part | fields else "true",
                "@masking_unknown": "" if "masked" in part or companion else "true",
                "@distractors_unknown": "" if has_distractors else "true",
                "@header": str(self._headers.setdefault((*part, *fields), len(self._headers))),
            }
            constants = (_DEFAULTS | defaults | kind).items()
            part |= {name: [value] * len(batch) for name, value in constants if name not in part}
            part |= {name: [value] * len(batch) for name, value in fields.items()}
            part["line"] = [line for line, _ in batch]
            part["@fault"] = cells[-1]
            part["@source"] = [len(self.sources)] * len(batch)
            self._extend(part)
            rows += len(batch)
        if not rows:
            raise InputError(f"{defaults['file'] or 'The table'} has a header but no trials.")
        self.sources.append(source)

    def _extend(self, part: dict[str, Sequence[object]]) -> None:
        # Block in one file and block in another are one column.
        for name in [name for name in part if name not in RESERVED]:
            first = self._spellings.setdefault(name.casefold(), name)
            if first not in part:
                part[first] = part.pop(name)
        if part.keys() != self._pending.keys() or len(self._pending["line"]) >= _BATCH:
            self._pack()
        for name, values in part.items():
            self._pending.setdefault(name, []).extend(values)

    def _pack(self) -> None:
        if self._pending:
            self._packed.append(pd.DataFrame(self._pending))
            self._pending = {}

    def frame(self) -> pd.DataFrame:
        self._pack()
        frame = pd.concat(self._packed, ignore_index=True)
        self._packed.clear()
        for name in frame.columns.drop(["line", "@source"]):
            cells = frame[name].fillna("")
            if cells.str.startswith("'").any():
                cells = cells.str.replace(PROTECTED_FORMULA, r"\1", regex=True)
            frame[name] = cells
        for kind, places in self.remarks.lines.items():
            self.notes.add_listing(f"Left out {count(len(places), kind)}", listing(places, 3))
        if self.remarks.count_lines:
            text = "The count line disagrees with the rows in {}. Every row was read."
            files = self.remarks.count_lines
            anonymous = text.format(count(len(files), "file"))
            self.notes.add(text.format(listing(files)), anonymous=anonymous)
        return frame


def collect_frame(frame: pd.DataFrame, columns: Columns, collector: Collector) -> None:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    header = Header([str(name).strip() for name in frame.columns], columns, collector.roles)
    if header.missing:
        raise header.complaint("The table")
    lost = int(frame.iloc[:, header.sources["response"]].isna().all(axis=1).sum())
    if lost and header.sources["response"] and collector.roles is REPORT_ROLES:
        collector.notes.add(
            f"Read {count(lost, 'missing response')} as empty. pandas turns the letters NA into a "
            "missing value, unless it reads with keep_default_na=False."
        )

    def rows() -> Iterator[Row]:
        for start in range(0, len(frame), _BATCH):
            cells = [
                labels(column).tolist() for _, column in frame.iloc[start : start + _BATCH].items()
            ]
            yield from enumerate(map(list, zip(*cells, strict=True)), start + 1)

    table = table_under(header, 0, Sheet([], rows), "", collector.remarks)
    collector.add(table, "", {"subject": "1", "file": ""}, {})


def collect_files(
    given: PathName | Iterable[PathName],
    columns: Columns,
    patterns: Sequence[NamePattern],
    encoding: str | None,
    collector: Collector,
) -> None:
    """A file takes its columns from the first of the `patterns` that it fits."""
    paths = [given] if isinstance(given, str | PathLike) else given
    files, passed_over = _find_files(paths, {pattern.depth for pattern in patterns} or {0})
    first_refusal, unfit = None, []
    texts = " or ".join(pattern.text for pattern in patterns)
    for path, named in files.items():
        fields = next(filter(None, (pattern.fields(path) for pattern in patterns)), {})
        if patterns and not fields:
            if named:
                raise InputError(f"{path.name} does not fit the pattern {texts}.")
            unfit.append(path.name)
            continue
        try:
            _collect_file(path, columns, fields, encoding, collector)
        except NoTrialsError as error:
            if named or path.suffix.lower() == ".dat":
                raise
            first_refusal = first_refusal or error
            passed_over.append(path.name)
    if not collector.sources:
        if unfit and not first_refusal:
            raise InputError(f"{unfit[0]} does not fit the pattern {texts}, nor does any other.")
        raise first_refusal or InputError("No files were given.")
    if unfit:
        statement = f"Passed over {count(len(unfit), 'file')} whose name does not fit the pattern"
        collector.notes.add_listing(statement, listing(unfit))
    if passed_over:
        statement = f"Passed over {count(len(passed_over), 'other item')} in the folder"
        collector.notes.add_listing(statement, listing(passed_over))


def _collect_file(
    path: Path, columns: Columns, fields: dict[str, str], encoding: str | None, collector: Collector
) -> None:
    sheets = open_sheets(path, encoding)
    if hidden := [title for title, ways in sheets.items() if title and ways[0]().is_hidden]:
        statement = f"Passed over {count(len(hidden), 'hidden sheet')}"
        collector.notes.add_listing(statement, listing(f"{path.name} [{t}]" for t in hidden))
        sheets = {title: ways for title, ways in sheets.items() if title not in hidden}
    names = {title: f"{path.name} [{title}]" if len(sheets) > 1 else path.name for title in sheets}
    tables, refusals = {}, {}
    for title, ways in sheets.items():
        try:
            tables[title] = find_table(
                ways, names[title], columns, collector.roles, collector.remarks
            )
        except NoTrialsError as error:
            refusals[names[title]] = error
    if not tables:
        raise next(iter(refusals.values()), NoTrialsError(f"{path.name} has no worksheets."))
    if refusals:
        collector.notes.add_listing("Passed over sheets without trials", listing(refusals))
    collector.files += [path, companion_path(path)]
    for title, table in tables.items():
        defaults = {"subject": path.stem.strip(), "file": path.name}
        if len(tables) > 1:
            defaults = {"subject": title, "sheet": title, "file": names[title]}
        companion = read_companion(path, table.rows) if table.is_dat else None
        source = str(path) + (f" [{title}]" if len(tables) > 1 else "")
        collector.add(table, source, defaults, fields, companion)


def _find_files(given: Iterable[PathName], depths: set[int]) -> tuple[dict[Path, bool], list[str]]:
    """The files to read, whether the user named each, and what else their folders hold."""
    files: dict[Path, bool] = {}
    others: list[str] = []
    seen: set[Path] = set()
    for path in itertools.chain.from_iterable(map(_existing, given)):
        inside = [path]
        if path.is_dir():
            inside = sorted((p for n in depths for p in path.glob("*/" * n + "*")), key=natural)
        # Systems and office programs leave hidden files beside the user's.
        visible = [p for p in inside if p == path or not p.name.startswith((".", "~$"))]
        wanted = [
            p for p in visible if p == path or (p.suffix.lower() in _DATA_SUFFIXES and p.is_file())
        ]
        if not wanted:
            raise InputError(f"The folder {path} has no .dat, .csv, .tsv, .txt or .xlsx files.")
        unwanted = sorted(set(visible) - set(wanted))
        others += [p.name for p in unwanted if not p.name.endswith(COMPANION_SUFFIX)]
        for file in wanted:
            if (real := file.resolve()) in seen:
                raise InputError(f"{file} is given twice, which would count its trials twice.")
            seen.add(real)
            files[file] = file == path
    return files, others


def _existing(name: PathName) -> list[Path]:
    """The path, or what its wildcards match: Windows leaves those to the program."""
    path = Path(name).expanduser()
    if path.exists() and str(name):
        return [path]
    root = Path(path.anchor)
    matches = list(root.glob(str(path.relative_to(root)))) if re.search("[*?]", str(path)) else []
    if not matches:
        raise InputError(f"There is no file or folder {str(name)!r}.")
    return sorted(matches, key=natural)
