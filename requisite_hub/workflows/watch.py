"""`WATCH`, until `runs` imports it from `core`."""

from typing import Any

from requisite_hub.core import watch

WATCH: Any = watch.WATCH
