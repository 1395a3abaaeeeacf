import pytest
from group import study

import tva_bayes as tva
from tva_bayes.cli import main


@pytest.fixture(scope="session")
def trials():
    return study.trials()


@pytest.fixture(scope="session")
def study_fit(trials):
    """Too short to pass the checks, but long enough to show the effects."""
    sampler = tva.Sampler(draws=300, tune=250, chains=2, retries=0)
    return tva.fit_group(trials, tva.Model(formulas=study.FORMULA), sampler=sampler, progress=False)


@pytest.fixture(scope="session")
def small_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("small") / "small.csv"
    tva.write_csv(study.small_trials(), path)
    return path


@pytest.fixture(scope="session")
def small_runs(small_file, tmp_path_factory):
    """The folders of two runs of the command: with the effect of group, and without."""
    folders = tmp_path_factory.mktemp("with"), tmp_path_factory.mktemp("without")
    for folder, extra in zip(folders, (study.WITH_GROUP, []), strict=True):
        assert main(["group", str(small_file), *study.SMALL, *extra, "--out", str(folder)]) == 0
    return folders
