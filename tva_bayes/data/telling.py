"""What reading has to tell: in full for whoever reads, and without names for what is passed on."""

import json
from dataclasses import dataclass, field

import xarray as xr


@dataclass
class Notes:
    full: list[str] = field(default_factory=list)
    anonymous: list[str] = field(default_factory=list)

    def add(self, text: str, *, anonymous: str | None = None) -> None:
        """If `text` can name a person, a file or a cell, give an `anonymous` form, or ""."""
        self.full.append(text)
        if anonymous != "":
            self.anonymous.append(anonymous or text)

    def add_listing(self, statement: str, names: str) -> None:
        self.add(f"{statement}: {names}.", anonymous=f"{statement}.")


def notes(trials: xr.Dataset) -> list[str]:
    """Plain sentences on what was read, and on everything that was left out."""
    return list(json.loads(trials.attrs.get("notes", "[]")))


def anonymous_notes(trials: xr.Dataset) -> list[str]:
    """The notes for a report or a saved fit, which must not name people who are not in it."""
    return list(json.loads(trials.attrs.get("anonymous_notes", "[]")))


def with_notes(trials: xr.Dataset, *more: Notes) -> xr.Dataset:
    full = [*notes(trials), *(text for each in more for text in each.full)]
    anonymous = [*anonymous_notes(trials), *(text for each in more for text in each.anonymous)]
    return trials.assign_attrs(notes=json.dumps(full), anonymous_notes=json.dumps(anonymous))
