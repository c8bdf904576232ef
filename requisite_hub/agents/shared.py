"""What the agents of one hub have in common. Every hub imports this, so it imports little."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol, cast

from requisite_hub._runtime import portal
from requisite_hub.config.access import no_profile
from requisite_hub.config.loading import Config
from requisite_hub.config.variables import expand
from requisite_hub.core.home import Home
from requisite_hub.core.profiles import Profile
from requisite_hub.core.runs import Runner
from requisite_hub.errors import ConfigError
from requisite_hub.store.database import Database

if TYPE_CHECKING:
    from requisite_hub.models.providers import Providers
    from requisite_hub.store.conversations import Conversations


class Shared:
    def __init__(self, config: Config, home: Home) -> None:
        self.home = home
        self.hooks: list[Any] = []
        """Those given to `hub.add`, which every run and call passes."""
        self.running: dict[Callable[[], None], str] = {}
        """What stops each run that is executing, and whose it is."""
        self.paused: dict[str, dict[tuple[str, str], Any]] = {}
        """The plain runs that wait for a chat page's answer, by caller, and by agent and thread."""
        self.stores: dict[str, Conversations] = {}
        self._database: Database | None = None
        self.configure(config)

    def configure(self, config: Config) -> None:
        if self._database:
            portal.spawn(self._database.close())  # Work that is under way keeps its connection until it is done.
        self.config = config
        self._profiles: dict[str, Profile] = {}
        self._providers: Providers | None = None
        self._database = None

    @property
    def providers(self) -> "Providers":
        if self._providers is None:
            from requisite_hub.models.providers import Providers

            self._providers = Providers(self.config)
        return self._providers

    async def close(self) -> None:
        for place, store in self.stores.items():
            if not place.startswith("own "):
                await store.close()
        if self._database:
            await self._database.close()

    def profile(self, name: str) -> Profile:
        if name not in self._profiles:
            declared = self.config.settings.profiles
            if name not in declared:
                raise ConfigError(f"An agent's policy: {no_profile(name, declared)}")
            self._profiles[name] = declared[name].build(name)
        return self._profiles[name]

    def store(self, memory: "str | Conversations | None") -> "Conversations":
        """Returns the place that an agent's `memory` names."""
        from requisite_hub.store.conversations import Conversations, InProcess, InRedis, InSql
        from requisite_hub.store.redis import is_redis

        if isinstance(memory, Conversations):
            self.stores[f"own {id(memory)}"] = memory  # So that erasing a caller finds it.
            return memory
        # With no config or name, the project is only the working folder, which unrelated scripts may share.
        settings = self.config.settings
        memory = memory or ("store" if self.config.path or settings.store or settings.name else "process")
        if memory == "store":
            database = self._database = self._database or Database(self.config.store_url())
            return self.stores.setdefault(database.url, InSql(database))
        if (place := expand(memory, self.config.variables, "memory")) not in self.stores:
            if place == "process":
                self.stores[place] = InProcess()
            elif is_redis(place):
                self.stores[place] = InRedis(place)
            else:
                self.stores[place] = InSql(Database(self.config.store_url(memory)))
        return self.stores[place]


class AgentRunner(Runner, Protocol):
    """A hub, as this layer and those above it see it."""

    shared: Shared


def shared_of(runner: Runner) -> Shared:
    """Returns what a hub's agents share. `Runner` cannot name it, since `core` lies below the config and models."""
    return cast(AgentRunner, runner).shared
