import pytest

from tests.support.host_files import move_home


@pytest.fixture(autouse=True)
def user_home(tmp_path, monkeypatch):
    """No test here can reach the files of the hosts on this machine."""
    return move_home(tmp_path / "my hôme", monkeypatch)
