from pathlib import Path

import pytest

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    """The folder of other people's data, which the project does not ship."""
    if not SHARED_DATA.is_dir():
        pytest.skip("needs third-party data in ../shared/data")
    return SHARED_DATA
