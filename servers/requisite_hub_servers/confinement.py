"""Keeps a tool's paths inside one folder, and away from secrets within it."""

import fnmatch
import os
import re
from pathlib import Path

from requisite_hub import BuiltinSetup, ConfigError, ToolError

_SECRETS = (
    *(".env", ".env.*", "*.env", ".envrc", ".netrc", ".npmrc", ".pypirc", ".pgpass", ".git-credentials"),
    *("*.pem", "*.key", "*.p12", "*.pfx", "*.ppk", "id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*"),
    *(".ssh", ".gnupg", ".aws", ".kube", ".docker", ".claude.json", ".mcp.json", "claude_desktop_config.json"),
)
_is_secret = re.compile("|".join(map(fnmatch.translate, _SECRETS)), re.IGNORECASE).match
_TEMPLATES = (".env.example", ".env.sample", ".env.template")


class Confinement:
    def __init__(self, setup: BuiltinSetup, root: str | None) -> None:
        if root is None and setup.serving:
            raise ConfigError(
                f"it needs a root folder when the hub is served: {{builtin: {setup.name}, root: ~/notes}}."
            )
        self.root = (setup.path(root) if root else Path.cwd()).resolve()
        if not self.root.is_dir():
            raise ConfigError(f"its root {self.root} is not a folder. Create it, or correct the root.")
        self._protected = [path.resolve() for path in setup.protected]

    def resolve(self, written: str) -> Path:
        """The real path, with every link followed. Raises `ToolError` if it is out of bounds."""
        try:
            named = self.root / written
            path = Path(os.path.realpath(named))
        except ValueError as error:
            raise ToolError(f"{written!r} is not a path.") from error
        if not path.is_relative_to(self.root):
            raise ToolError(f"'{written}' is outside the folder that this server may use. Give a path inside it.")
        if not self.allows(path) or (_is_secret(named.name) and named.name not in _TEMPLATES):
            raise ToolError(f"'{written}' may hold secrets or the hub's own settings, so it is out of reach.")
        return path

    def allows(self, real: Path) -> bool:
        if not real.is_relative_to(self.root) or any(real.is_relative_to(own) for own in self._protected):
            return False
        return not any(_is_secret(part) and part not in _TEMPLATES for part in real.relative_to(self.root).parts)
