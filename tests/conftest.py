from pathlib import Path
from unittest import mock

import pytest

from tva_bayes.common import process
from tva_bayes.families.capacities import CAPACITIES
from tva_bayes.families.catalogue import DESCRIPTIONS
from tva_bayes.model import specification  # noqa: F401  Its tasks describe their own parameters.

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


def pytest_collection_modifyitems(items):
    """The longest tests start first, so that no worker is left alone with them at the end."""
    items.sort(key=lambda item: item.path.name != "test_case_studies.py")


@pytest.fixture(autouse=True)
def _forget_own_families():
    with (
        mock.patch.dict(CAPACITIES),
        mock.patch.dict(DESCRIPTIONS),
        mock.patch.dict(process.PREPARATIONS),
    ):
        yield


@pytest.fixture(scope="session")
def shared_data():
    """The folder of other people's data, which the project does not ship."""
    if not SHARED_DATA.is_dir():
        pytest.skip("needs third-party data in ../shared/data")
    return SHARED_DATA
