"""Finding the trials among a file's lines: a table under a header, or libTVA's .dat layout."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from tva_bayes.common.errors import InputError
from tva_bayes.data.files.cells import MAX_COLUMNS, SPACES, Row, Sheet
from tva_bayes.data.files.header import REPORT_ROLES, Columns, Header, NoTrialsError, Roles
from tva_bayes.data.values import NUMBER, count

DAT_HEADER = ("condition", "exposure", "targets", "distractors", "response")
COMMENT_MARKS = ("#", "%", "//")
is_summary = re.compile(
    r"(grand )?(totals?|sums?|means?|averages?|avg|median|std|stdev|gesamt|summe|mittelwert):?",
    re.IGNORECASE,
).fullmatch
_CUT_OFF = (
    "the file seems to be cut off in this row. Delete the row, or complete it with its response "
    "(- if empty)."
)
_is_number = re.compile(rf"{NUMBER}( ?ms)?").fullmatch


@dataclass
class Remarks:
    """What reading passed over or had to assume, to be told to the user."""

    lines: dict[str, list[str]] = field(default_factory=dict)
    count_lines: list[str] = field(default_factory=list)

    def add(self, kind: str, name: str, line: int) -> None:
        self.lines.setdefault(kind, []).append(f"{name} line {line}" if name else f"row {line}")


@dataclass(frozen=True)
class Table:
    """Rows of equal length. The last cell of each says what is wrong with it, if anything.

    A fault is only raised later, if the row is not left out.
    """

    names: dict[str, int]
    rows: Iterable[Row]
    is_dat: bool = False


def find_table(
    ways: Sequence[Callable[[], Sheet]], name: str, columns: Columns, roles: Roles, remarks: Remarks
) -> Table:
    """The table of trials in a sheet, under whichever separator shows one."""
    sheets: list[Sheet] = []
    near_misses: list[tuple[int, int, int, Header]] = []
    for way in ways:
        sheets.append(sheet := way())
        for line, cells in sheet.head:
            if len(cells) > MAX_COLUMNS:
                raise InputError(f"{name}, line {line}: more than {MAX_COLUMNS:,} columns.")
            if len(cells) >= len(roles.needed) and not any(map(_is_number, cells[:2])):
                header = Header(cells, columns, roles)
                if not header.missing and not _is_prose(sheet, line):
                    return table_under(header, line, sheet, name, remarks)
                if header.missing:
                    near_misses.append((header.likeness, len(cells), -line, header))
        if sheet.head and all(_is_dat_trial(c) or _is_count(c) for _, c in sheet.head):
            break
    sheet = max(sheets, key=lambda sheet: sum(_is_dat_trial(cells) for _, cells in sheet.head))
    best = max(near_misses, key=lambda miss: miss[:3], default=None)
    if roles is REPORT_ROLES and _is_dat(sheet, name) and (best is None or best[0] < 2):
        return _dat_table(sheet, name, columns, remarks)
    if best is None and roles is not REPORT_ROLES:
        raise NoTrialsError(f"{name} holds no trials. A table needs a header row.")
    if best is None or (name.lower().endswith(".dat") and best[0] == 0 and roles is REPORT_ROLES):
        raise NoTrialsError(
            f"{name} holds no trials. A table needs a header row; a .dat file needs rows of "
            "condition, exposure, targets, distractors and response."
        )
    *_, negative_line, header = best
    raise header.complaint(f"{name}, line {-negative_line}")


def _is_prose(sheet: Sheet, line: int) -> bool:
    """Whether a line that names the columns is a remark on them, with other fields below it."""
    words = next(cells for number, cells in sheet.head if number == line)
    if not words[0].startswith(COMMENT_MARKS) and sheet.separator != SPACES:
        return False
    below = [cells for number, cells in sheet.head if number > line]
    return bool(below) and Counter(map(len, below)).most_common(1)[0][0] != len(words)


def _is_count(cells: list[str]) -> bool:
    return cells[0].isdecimal() and len(cells[0]) < 10 and not any(cells[1:])


def _is_dat_trial(cells: list[str]) -> bool:
    return (
        len(cells) >= 4
        and _is_number(cells[1]) is not None
        and len(cells[2].split()) == 1
        and len(cells[3].split()) <= 1
        and not cells[0].startswith(COMMENT_MARKS)
    )


def _is_dat(sheet: Sheet, name: str) -> bool:
    """Without a header the order of columns is an assumption, so it needs a sign of libTVA."""
    before = list(itertools.takewhile(lambda row: not _is_dat_trial(row[1]), sheet.head))
    return len(before) < len(sheet.head) and (
        name.lower().endswith(".dat")
        or any(_is_count(cells) for _, cells in before)
        or (name.lower().endswith(".txt") and not before)
    )


def table_under(header: Header, start: int, sheet: Sheet, name: str, remarks: Remarks) -> Table:
    """The rows below a header on line `start`."""
    names = header.names(f"{name}, line {start}" if name else "The table")
    width = len(header.cells)
    core = [i for role in header.needed for i in header.sources[role]]
    core += header.indicators
    body = [cells for line, cells in sheet.head if line > start and len(cells) > core[0]]
    marked = [row[0].startswith(COMMENT_MARKS) for row in body if _is_number(row[core[0]])]
    marks_are_data = not name or (bool(marked) and all(marked))
    # A spreadsheet leaves out the empty cells at the end of a row, and so do some loggers.
    shortest = width - (names.get("response") == width - 1) if sheet.separator else 0
    if sheet.separator not in ("", SPACES):
        shortest = min(shortest, max(map(len, body), default=width))

    def rows() -> Iterator[Row]:
        earlier: list[str] = []
        fewest = width
        for (line, cells), is_last in _marking_last(sheet.rows()):
            if line == start:
                continue
            given, fault = len(cells), ""
            cells = cells + [""] * (width - given)
            commented = cells[0].startswith(COMMENT_MARKS) and not marks_are_data
            if line < start or (commented and not _is_number(cells[core[0]])):
                remarks.add("title or comment line", name, line)
            elif cells == header.cells:
                remarks.add("repeated header", name, line)
            elif not any(cells[index] for index in core):
                remarks.add("trial-less row", name, line)
            elif is_summary(next(filter(None, cells))) and not _is_display(cells, header):
                remarks.add("summary row", name, line)
            else:
                if commented:
                    fault = "this is both a comment and a trial. Delete it, or its first character."
                elif given < shortest or any(cells[width:]):
                    fault = f"the row has {count(given, 'cell')}, but the header has {width}."
                elif is_last and earlier and _is_cut_off(cells[:given], earlier, fewest, sheet):
                    fault = _CUT_OFF
                earlier, fewest = cells, min(fewest, given)
                yield line, [*cells[:width], fault]

    return Table(names, rows())


def _marking_last(rows: Iterable[Row]) -> Iterator[tuple[Row, bool]]:
    for row, following in itertools.pairwise(itertools.chain(rows, [None])):
        if row is not None:
            yield row, following is None


def _is_display(cells: list[str], header: Header) -> bool:
    """Whether the row has letters where the targets are, as no row of totals does."""
    shown = (cells[index] for index in header.sources.get("targets", ()))
    return any(cell and not _is_number(cell) and not is_summary(cell) for cell in shown)


def _is_cut_off(last: list[str], before: list[str], fewest_before: int, sheet: Sheet) -> bool:
    """Whether a file's last row lacks more than an empty response."""
    if not sheet.separator or len(last) >= fewest_before:
        return False
    return not sheet.ends_with_newline or len(last[-1]) < len(before[len(last) - 1])


def _dat_table(sheet: Sheet, name: str, columns: Columns, remarks: Remarks) -> Table:
    counts: list[int] = []
    titles: list[list[str]] = []
    trials: list[Row] = []
    for line, cells in sheet.rows():
        if _is_count(cells):
            counts.append(int(cells[0]))
        elif cells[0].startswith(COMMENT_MARKS) or cells in titles:
            remarks.add("title or comment line", name, line)
        elif trials or _is_first_trial(cells, sheet, after_count=bool(counts)):
            trials.append((line, cells))
        else:
            titles.append(cells)
            remarks.add("title or comment line", name, line)
    if counts and sum(counts) != len(trials):
        remarks.count_lines.append(f"{name} (says {sum(counts):,}, has {len(trials):,})")

    width = max(len(DAT_HEADER), *(len(cells) for _, cells in trials))
    if width > MAX_COLUMNS:
        raise InputError(f"{name} has more than {MAX_COLUMNS:,} columns.")
    # Between spaces an empty response leaves no trace, and later fields would slide into it.
    shortest = width if sheet.separator == SPACES and width > len(DAT_HEADER) else 4
    # Between commas a decimal comma would split a field in two.
    uneven = sheet.separator == "," and len({max(len(cells), 5) for _, cells in trials}) > 1
    header = Header([*DAT_HEADER, *[""] * (width - len(DAT_HEADER))], columns)
    if header.missing:
        raise header.complaint(f"{name}, a .dat file")

    def fault(given: int) -> str:
        if given >= shortest and not (uneven and given == width):
            return ""
        return (
            f"the row has {count(given, 'field')}, unlike others. A trial needs condition, "
            "exposure, targets, distractors and response (- if empty); a comment starts with #."
        )

    rows = [
        (line, [*cells, *[""] * (width - len(cells)), fault(len(cells))]) for line, cells in trials
    ]
    if len(trials) > 1 and not rows[-1][1][-1]:
        fewest = min(len(cells) for _, cells in trials[:-1])
        if _is_cut_off(trials[-1][1], trials[-2][1], fewest, sheet):
            rows[-1][1][-1] = _CUT_OFF
    return Table(header.names(name), rows, is_dat=True)


def _is_first_trial(cells: list[str], sheet: Sheet, after_count: bool) -> bool:
    """A damaged first trial must not pass for a title, nor "Session 2 of 3" for a trial."""
    numbered = _is_number(cells[0]) is not None
    if _is_dat_trial(cells):
        return numbered or after_count or sheet.separator != SPACES or "0" in cells[3]
    return numbered and (after_count or len(cells) >= 4)
