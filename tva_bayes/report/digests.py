"""What a report needs from one subject's fit. It is made where the fit is, and holds no draws."""

from typing import NamedTuple

from tva_bayes.analysis.prediction.sides import accuracy_by_side, has_sides
from tva_bayes.common.errors import InputError
from tva_bayes.inference.many_subjects import SubjectResult, explain, file_stem
from tva_bayes.inference.view import FitView
from tva_bayes.model.specification import Model
from tva_bayes.report import sides, svg
from tva_bayes.report.figures import subject_sketch
from tva_bayes.report.methods import Procedure, procedure
from tva_bayes.report.page import Page
from tva_bayes.report.style import Picture, picture

MOST_WITH_PDF = 12
"""Of more fits than this, the report saves only the figures of the whole sample."""


class Digest(NamedTuple):
    model: Model
    procedure: Procedure
    factors: list[str]
    problems: list[str]
    notes: list[str]
    picture: Picture | str
    """Or why there is none."""
    sides: Picture | None


def digest(view: FitView, *, pdf: bool = False) -> Digest:
    by_side = None
    drawn: Picture | str
    try:
        drawn = svg.picture(subject_sketch(view), pdf=pdf)
        if has_sides(view):
            table = accuracy_by_side(view, by=view.bound.factors)
            by_side = picture(sides.sides_figure(table), dpi=120, pdf=pdf)
    except InputError as error:  # An estimate that has run off can be beyond all prediction.
        drawn = explain(error)
    model = view.stated_model.replace(method=view.method)
    return Digest(
        model, procedure(view), view.bound.factors, view.problems, view.notes, drawn, by_side
    )


def add_figures(page: Page, result: SubjectResult, caption: str = "") -> None:
    found, whose = result.digest, file_stem(result.key)
    if isinstance(found.picture, str):
        page.text(f"The figure could not be drawn: {found.picture}")
    else:
        page.figure(found.picture, caption, name=f"scores-{whose}")
    if found.sides:
        page.figure(found.sides, sides.CAPTION, name=f"sides-{whose}")
