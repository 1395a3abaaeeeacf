"""The files of whole and partial report, with displays and responses as letters."""

import numpy as np
import pandas as pd

from tva_bayes.data.checks import check_reports
from tva_bayes.data.dataset import check_exposure, check_items
from tva_bayes.data.export import report_table
from tva_bayes.data.files.header import REPORT_ROLES
from tva_bayes.data.files.sources import Collector
from tva_bayes.data.names import INDICATOR_ALPHABET, PER_LOCATION, PER_TRIAL
from tva_bayes.data.parsing.exposures import in_ms, read_times, refuse_other_units
from tva_bayes.data.parsing.positions import from_indicators, from_letter_columns
from tva_bayes.data.parsing.responses import read_responses
from tva_bayes.data.parsing.screen import moved, on_one_screen
from tva_bayes.data.reading import Form, Parsed, Reading, without
from tva_bayes.data.symbols import read_displays, score
from tva_bayes.data.values import Places, flags, listing, numbers


def _parse(rows: pd.DataFrame, reading: Reading, collector: Collector) -> Parsed:
    told = collector.notes
    rows = from_letter_columns(from_indicators(rows, told), reading.positions, told)
    # Catch trials say nothing about the parameters.
    rows = without(rows, rows["targets"].str.fullmatch("0+"), "targets", told)
    places = Places.of(rows)
    exposure = read_times(rows["exposure"], "exposure", reading.exposure_unit, places)
    letters, target, distractor = read_displays(rows["targets"], rows["distractors"], places)
    position = on_one_screen(rows, letters, reading.screen or {}, collector.sources, told)
    letters, target, distractor = (
        moved(letters, position),
        moved(target, position),
        moved(distractor, position),
    )
    made_up = ~flags(rows["letters_known"], "letters_known", places)
    response = read_responses(rows["response"], letters, made_up, places, told)
    reported, errors, intrusions = score(letters, target, distractor, response)
    letters[made_up], response[made_up] = "", ""
    masked = flags(rows["masked"], "masked", places)
    if reading.exposure_unit is None:
        masked_score = np.where(masked, reported.sum(axis=1), np.nan)
        refuse_other_units(rows, exposure, masked_score, str(reading.columns.get("exposure", "")))
    exposure = in_ms(exposure, "exposure", reading.exposure_unit, reading.refresh_rate, told)
    exposure += reading.exposure_offset
    check_items(target, distractor, places)
    check_exposure(exposure, places)

    are_counted = INDICATOR_ALPHABET in rows and numbers(rows[INDICATOR_ALPHABET]) > 0
    if not (~made_up | are_counted).all():
        told.add("The indicators have no column E of wrong letters, so error rates are unknown.")
    has_reports = pd.Series(reported.any(axis=1), rows.index).groupby(rows["subject"]).any()
    if not has_reports.all():
        told.add(
            f"No target was ever reported by {listing(has_reports.index[~has_reports])}, so their "
            "trials say little about the parameters. Check the response column.",
            anonymous="",
        )
    variables = {
        "exposure": exposure,
        "masked": masked,
        "response": response,
        "errors": errors,
        "intrusions": intrusions,
        "target": target,
        "distractor": distractor,
        "reported": reported,
        "letters": letters,
    }
    return Parsed(rows, variables)


REPORTS = Form(
    "whole and partial report",
    REPORT_ROLES,
    ("unmasked", "exposure_offset", "positions", "screen"),
    (*PER_TRIAL, *PER_LOCATION),
    _parse,
    check_reports,
    report_table,
)
