"""Subject, session, group and the like from the names of files."""

import re
from pathlib import Path

from tva_bayes.common.errors import InputError
from tva_bayes.data.names import covariate_name


class NamePattern:
    """A pattern such as "{group}/{subject}_s{session}.dat", where * stands for anything."""

    def __init__(self, text: str) -> None:
        self.text = text.replace("\\", "/")
        self.depth = self.text.count("/")
        pieces = re.split(r"\{([^{}]*)\}", self.text)
        self._literals = pieces[::2]
        self.names = [
            name.lower() if name.lower() in ("subject", "condition") else covariate_name(name)
            for name in pieces[1::2]
        ]
        if not 0 < len(set(self.names)) == len(self.names) or "" in pieces[1::2]:
            raise InputError(
                f"The pattern {text!r} needs different names in braces, as in "
                "{subject}_{session}.dat."
            )

    def _match(self, name: str, field: str) -> tuple[str, ...] | None:
        literals = (re.escape(literal).replace(r"\*", "[^/]*") for literal in self._literals)
        match = re.fullmatch(field.join(literals), name, re.IGNORECASE)
        return match.groups() if match else None

    def fields(self, path: Path) -> dict[str, str] | None:
        """The value of each name for a file that fits. The extension may be left out."""
        name = "/".join(path.absolute().parts[-self.depth - 1 :])
        for candidate in (name.removesuffix(path.suffix), name):
            shortest, longest = (
                self._match(candidate, "([^/]+?)"),
                self._match(candidate, "([^/]+)"),
            )
            if shortest and longest and shortest != longest:
                raise InputError(
                    f"{name} fits the pattern {self.text} in two ways: {self.names[0]} and the "
                    f"rest could be {', '.join(shortest)} or {', '.join(longest)}. Spell out more "
                    "of the name."
                )
            if shortest:
                return dict(zip(self.names, shortest, strict=True))
        return None
