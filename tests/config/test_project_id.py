"""A project's runs, memory and pins are kept under an id that follows its config."""

import os
import shutil
from pathlib import Path

import pytest

from requisite_hub._runtime import files
from requisite_hub.config.loading import Config
from tests.support.host_files import save

TEXT = "mcpServers: {}\n"


def project(folder):
    return Config.load(Path(folder, "hub.yaml")).project


def test_a_moved_project_keeps_its_id_and_a_copy_or_a_successor_gets_its_own():
    path = save(Path("a/hub.yaml"), TEXT)
    first = project("a")
    assert first == files.fingerprint(path.resolve())  # As format 1 has it.
    shutil.copytree("a", "copy")
    Path("a").rename("b")
    shutil.copytree("b", "second copy")
    assert project("b") == first
    save(path, TEXT)
    assert len({first, project("copy"), project("second copy"), project("a")}) == 4
    Path("b").rename("c")
    assert project("c") == first


def test_it_is_known_again_after_a_move_and_an_edit():
    save(Path("a/hub.yaml"), TEXT)
    save(Path("a/tools.py"), "")
    first = project("a")
    save(Path("a").rename("b") / "hub.yaml", "mcpServers: {x: {command: x}}\n")
    assert project("b") == first


def test_a_new_project_never_gets_a_deleted_ones_data():
    os.utime(save(Path("a/hub.yaml"), TEXT), (1, 1))
    first = project("a")
    shutil.rmtree("a")
    save(Path("b/hub.yaml"), TEXT)
    assert project("b") != first


def test_a_templates_next_copy_never_gets_a_deleted_copys_data_and_a_move_between_disks_keeps_it():
    os.utime(save(Path("template/hub.yaml"), TEXT), (1, 1))
    first = project(shutil.copytree("template", "a"))
    shutil.rmtree("a")
    second = project(shutil.copytree("template", "b"))
    shutil.copy2("template/hub.yaml", "b")  # As a deployment does.
    assert project("b") == second
    shutil.copytree("b", "elsewhere")
    shutil.rmtree("b")
    assert len({first, second, project(shutil.copytree("template", "c")), project("template")}) == 4
    assert project("elsewhere") == second


@pytest.mark.parametrize("damage", ['{"id": 7, "path": 7}', '{"id": "..", "path": "x"}', "[" * 100_000, ""], ids=len)
def test_a_damaged_note_changes_no_projects_id(damage):
    save(Path("a/hub.yaml"), TEXT)
    save(Path("b/hub.yaml"), TEXT)
    first = project("a")
    (files.state_folder() / "places" / f"{first}.json").write_text(damage)
    assert project("b") != first == project("a")
