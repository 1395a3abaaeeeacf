"""The letters that a logged response stands for, in the ways that experiment programs write it."""

import json
import re

from tva_bayes.data.symbols import NOT_LETTERS
from tva_bayes.data.values import UNSAVED_FORMULA

_WITHOUT_PUNCTUATION = str.maketrans("", "", NOT_LETTERS)
_BACKSPACE = re.compile(r"(key\.)?back_?space|bksp|\x08", re.IGNORECASE)
_CHARACTER_KEY = re.compile(r"(?i:num(?:pad)?_?|kp_?|digit)([0-9])|Key([A-Z])")
_PRINTING_KEYS = r"space(?:bar)?|minus|comma|period|semicolon|slash|apostrophe|(?:num_)?subtract"
_PRINTING_KEY = re.compile(rf"(key\.)?({_PRINTING_KEYS})", re.IGNORECASE)
_SILENT_KEY = re.compile(
    r"(key\.)?(return|((num(pad)?|kp)_?)?enter|caps_?lock|num_?lock|tab|esc(ape)?"
    r"|(l|r|left_?|right_?)?(shift|ctrl|control|alt|command|meta|option)(_?(l|r|left|right))?)",
    re.IGNORECASE,
)
# What these do to the letters depends on the program.
_EDITING_KEY = re.compile(
    r"(key\.|arrow)?(delete|del|left|right|up|down|home|end|insert)(arrow)?|f[0-9]{1,2}",
    re.IGNORECASE,
)
# Joining a list of keys leaves their names in the middle of the letters.
_NAME_IN_A_WORD = re.compile(
    rf"(backspace|return|(?:num_)?enter|{_PRINTING_KEYS}|escape|capslock|[lr]?shift|[lr]ctrl|delete"
    r"|arrow(?:left|right|up|down)|num_[0-9]|\x08)",
    re.IGNORECASE,
)
_PIECE = re.compile(r"""\{[^{}]+\}|[^][(){}\s,;|'"+/]+""")
_SHORTEST_SURE_NAME = 5  # A shorter word among others may be letters that someone reported.
_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?:\d\d|\d\d?-[A-Z][a-z]{2}$")


class NoReportError(Exception):
    """Its text completes the sentence "The response X ..."."""


def typed_letters(cell: str) -> str:
    """In upper case, after any backspaces. Raises `NoReportError` for anything else."""
    if len(cell) < _SHORTEST_SURE_NAME and cell.isalpha():
        return cell.upper()
    if cell == UNSAVED_FORMULA:
        raise NoReportError("cannot be known. Open the workbook in Excel and save it")
    if _DATE.match(cell):
        raise NoReportError("has been turned into a date or a time. Use the original file")
    if re.search(r"\n|^#[A-Z]{3}", cell):
        raise NoReportError("holds more than the reported letters")
    if re.match(r"""\{\s*["'].*["']\s*:""", cell):
        return _answer(cell)

    # Python 2 wrote [u'b', u'k'], and R writes c("b", "k") or character(0).
    cell = re.sub(r"""(?<![\w'"])u(?=['"])|^c(?=\(["'])|^character\(0\)$""", "", cell)
    pieces = _PIECE.findall(cell)
    is_list = cell.startswith(("[", "(")) and len(pieces) > 1
    letters = ""
    for position, piece in enumerate(pieces):
        others = pieces[:position] + pieces[position + 1 :]
        stands_out = bool(others) and all(len(other) == 1 for other in others)
        if is_list or piece.startswith("{"):
            letters = _press(letters, piece.strip("{}"))
        elif _is_key(piece) and (len(piece) >= _SHORTEST_SURE_NAME or stands_out or cell[0] == "["):
            letters = _press(letters, piece)
        else:
            for index, part in enumerate(_NAME_IN_A_WORD.split(piece)):
                is_name = index % 2 == 1
                letters = _press(letters, part) if is_name else letters + part
    return letters.translate(_WITHOUT_PUNCTUATION).upper()


def _is_key(word: str) -> bool:
    kinds = _BACKSPACE, _CHARACTER_KEY, _PRINTING_KEY, _SILENT_KEY, _EDITING_KEY
    return any(kind.fullmatch(word) for kind in kinds)


def _press(letters: str, key: str) -> str:
    if _BACKSPACE.fullmatch(key):
        return letters[:-1]
    if found := _CHARACTER_KEY.fullmatch(key):
        return letters + (found[1] or found[2])
    if len(key) == 1:
        return letters + key
    if _PRINTING_KEY.fullmatch(key):  # It is no letter, but a backspace can delete it.
        return f"{letters} "
    if _SILENT_KEY.fullmatch(key):
        return letters
    raise NoReportError(f"holds {key[:20]!r}, whose effect on the letters is not known")


def _answer(cell: str) -> str:
    """A form's answers by name, such as jsPsych's {"Q0": "bk"}. There may be a box a letter."""
    try:
        values = json.loads(cell if '"' in cell else cell.replace("'", '"')).values()
    except ValueError, RecursionError:
        raise NoReportError("holds more than the reported letters") from None
    answers = ["" if value is None else str(value).strip() for value in values]
    if len(answers) > 1 and any(len(answer) > 1 for answer in answers):
        raise NoReportError("holds several answers. Put the report in a column of its own")
    return "".join(map(typed_letters, answers))
