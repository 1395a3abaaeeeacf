"""An adaptive test on disk: its settings, its seed and every answer, as one JSON file."""

import json
from pathlib import Path
from typing import Any, NamedTuple, Self

from tva_bayes.analysis.adaptive.answers import Answer, Display
from tva_bayes.common.errors import InputError
from tva_bayes.common.files import write_text

FORMAT = 1


class SavedTest(NamedTuple):
    settings: dict[str, Any]
    seed: int
    answers: list[Answer]
    is_over: bool = False

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            parts = json.loads(path.read_bytes())
            is_newer = parts["format"] > FORMAT
            answers = [] if is_newer else [_answer(**row) for row in parts["answers"]]
            found = cls(parts["settings"], parts["seed"], answers, parts["is_over"])
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged, or is no saved test: {error}.") from None
        if is_newer:
            raise InputError(f"{path} was saved by a newer tva_bayes. Upgrade to open it.")
        return found

    def write(self, path: Path) -> None:
        """Whole or not at all."""
        rows = [
            display._asdict() | {"response": response, "measured": exposure}
            for display, response, exposure in self.answers
        ]
        write_text(json.dumps({"format": FORMAT, **self._asdict(), "answers": rows}), path)


def _answer(response: str | None, measured: float, **display: Any) -> Answer:
    return Answer(Display(**display), response, measured)
