"""The short form of the fault run. Its checks are in benchmarks/faults.py."""

import pytest

from benchmarks import faults


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_ten_thousand_calls_under_faults():
    assert [row.met for row in faults.measure(quick=True)] == [True, True]
