"""Loads the Python files that a config names under `modules`."""

import importlib.util
import sys
import traceback

from requisite_hub._runtime import files
from requisite_hub.config.loading import Config
from requisite_hub.errors import describe


def set_up(hub: object, config: Config, written: str) -> None:
    where = "modules", config.settings.modules.index(written)
    path = config.resolve(written).resolve()
    spec = importlib.util.spec_from_file_location(f"requisite_hub_module_{files.fingerprint(path)}", path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise config.error(where, f"there is no Python file {path}. Paths start from the config's folder.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # So that it can import the files beside it.
    try:
        spec.loader.exec_module(module)
        if setup := getattr(module, "setup", None):
            setup(hub)
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        raise config.error(where, f"{path}{f':{lines[-1]}' if lines else ''}: {describe(error)}") from error
    if not setup:
        raise config.error(where, f"{path} has no setup(hub). Define it, and add your tools in it.")
