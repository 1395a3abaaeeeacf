import pytest


@pytest.fixture
def write(tmp_path):
    """Write text to a file in a fresh folder, and return its path."""

    def write(name, text, encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode(encoding))
        return path

    return write
