from pathlib import Path

import pytest

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


def pytest_collection_modifyitems(items):
    """The longest tests start first, so that no worker is left alone with them at the end."""
    items.sort(key=lambda item: item.path.name not in ("test_case_studies.py", "test_docs.py"))


@pytest.fixture(scope="session")
def shared_data():
    """The folder of other people's data, which the project does not ship."""
    if not SHARED_DATA.is_dir():
        pytest.skip("needs third-party data in ../shared/data")
    return SHARED_DATA
