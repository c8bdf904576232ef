import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.host_files import move_home

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.py"))


@pytest.mark.slow
@pytest.mark.parametrize("script", EXAMPLES, ids=lambda script: script.name)
def test_an_example_runs_without_a_key(script, tmp_path, monkeypatch):
    move_home(tmp_path / "home", monkeypatch)
    done = subprocess.run([sys.executable, script], input="", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.strip()
    assert "Traceback" not in done.stderr


@pytest.mark.slow
def test_the_support_desk_is_short_and_passes_its_own_tests():
    folder = EXAMPLES[0].with_name("support_desk")
    assert len((folder / "app.py").read_text().splitlines()) < 100
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "test_app.py"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
