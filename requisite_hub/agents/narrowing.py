"""An agent's policy takes away from what its caller may do, and never adds to it."""

import functools
import glob
from dataclasses import dataclass, fields

from requisite_hub.core.patterns import Patterns
from requisite_hub.core.profiles import Profile

READ_ONLY = Profile(read_only=True)


@dataclass(frozen=True, eq=False)
class _Both(Profile):
    parts: tuple[Profile, ...] = ()

    def permits(self, *names: str) -> bool:
        return all(part.permits(*names) for part in self.parts)


@functools.lru_cache(1024)  # Views are kept by a profile's identity.
def narrowed(callers: Profile, policy: Profile) -> Profile:
    """What both allow. Its name, limits and rights stay the caller's."""
    kept = {field.name: getattr(callers, field.name) for field in fields(Profile)}
    kept["allow"] = policy.allow if callers.allow is None else callers.allow
    kept["deny"] = Patterns(callers.deny.written + policy.deny.written)
    kept["approve"] = Patterns(callers.approve.written + policy.approve.written)
    kept["read_only"] = callers.read_only or policy.read_only
    return _Both(**kept, parts=(callers, policy))


@functools.lru_cache(1024)
def without(profile: Profile, tools: tuple[str, ...]) -> Profile:
    return narrowed(profile, Profile(deny=Patterns(map(glob.escape, tools)))) if tools else profile


@functools.lru_cache(1024)
def asking_for(profile: Profile, tool: str) -> Profile:
    return narrowed(profile, Profile(approve=Patterns([glob.escape(tool)])))
