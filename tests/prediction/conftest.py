import pytest

import tva_bayes as tva


@pytest.fixture(scope="session")
def people():
    return tva.draw_population(12, seed=3).assign(group=["a", "b"] * 6)


@pytest.fixture(scope="session")
def study(people):
    return tva.simulate("combitva", people, seed=3)


@pytest.fixture(scope="session")
def fits(study):
    return tva.fit_subjects(study, method="ml", progress=False)
