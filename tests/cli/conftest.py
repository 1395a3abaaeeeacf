from typing import NamedTuple

import pytest

import tva_bayes as tva
from tva_bayes.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run a command in this process."""

    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def two_people(tmp_path_factory):
    """A CSV file of CombiTVA trials by subjects s1 and s2."""
    path = tmp_path_factory.mktemp("study") / "two.csv"
    tva.write_csv(tva.simulate("combitva", tva.draw_population(2, seed=1), seed=1), path)
    return path
