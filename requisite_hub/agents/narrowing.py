"""An agent's policy takes away from what its caller may do, and never adds to it."""

import functools
import glob

from requisite_hub.core.patterns import Patterns
from requisite_hub.core.profiles import Profile, narrowed


@functools.lru_cache(1024)
def without(profile: Profile, tools: tuple[str, ...]) -> Profile:
    if not tools:
        return profile
    return narrowed(profile, Profile(deny=Patterns(map(glob.escape, tools))))


@functools.lru_cache(1024)
def asking_for(profile: Profile, tool: str) -> Profile:
    return narrowed(profile, Profile(approve=Patterns([glob.escape(tool)])))
