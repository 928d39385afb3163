import pytest

from gaussmix.io import read_table


@pytest.fixture
def read(tmp_path):
    """Save text or bytes as data.csv, and read that."""

    def read(content, **options):
        path = tmp_path / "data.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return read
