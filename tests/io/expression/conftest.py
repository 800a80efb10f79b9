import pytest


@pytest.fixture
def saved(tmp_path):
    def write(table, name="table.csv", **options):
        text = table if isinstance(table, str) else table.to_csv(**options)
        (path := tmp_path / name).write_text(text)
        return path

    return write
