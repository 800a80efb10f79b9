import pytest


@pytest.fixture(autouse=True)
def _only_the_mirror(publish):
    """No test here can reach a real source."""
