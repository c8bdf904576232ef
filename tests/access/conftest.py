import pytest

from tests.support.issuer import issuing


@pytest.fixture
def issuer():
    with issuing() as running:
        yield running
