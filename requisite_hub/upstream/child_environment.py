"""The environment variables that a command server gets."""

import os
from collections.abc import Mapping

from requisite_hub.config.hosts import HOST_VARIABLE

PROXY_AND_CA = frozenset(
    """HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY NODE_USE_ENV_PROXY
    SSL_CERT_FILE SSL_CERT_DIR REQUESTS_CA_BUNDLE CURL_CA_BUNDLE NODE_EXTRA_CA_CERTS NODE_USE_SYSTEM_CA PIP_CERT
    UV_NATIVE_TLS NPM_CONFIG_CAFILE""".split()  # noqa: SIM905
)
INHERITED = PROXY_AND_CA | frozenset(
    """HOME LOGNAME PATH SHELL TERM USER LANG LC_ALL LC_CTYPE TZ TMPDIR
    XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME XDG_RUNTIME_DIR REQUISITE_HUB_HOME
    DISPLAY WAYLAND_DISPLAY XAUTHORITY DBUS_SESSION_BUS_ADDRESS XDG_SESSION_TYPE XDG_CURRENT_DESKTOP BROWSER
    DOCKER_HOST DOCKER_CONTEXT DOCKER_CONFIG DOCKER_CERT_PATH DOCKER_TLS_VERIFY CONTAINER_HOST
    JAVA_HOME DOTNET_ROOT PLAYWRIGHT_BROWSERS_PATH CLAUDE_PROJECT_DIR
    NPM_CONFIG_REGISTRY NPM_CONFIG_CACHE NPM_CONFIG_PREFIX NPM_CONFIG_USERCONFIG
    PIP_INDEX_URL PIP_EXTRA_INDEX_URL PIP_CONFIG_FILE
    UV_INDEX UV_DEFAULT_INDEX UV_INDEX_URL UV_EXTRA_INDEX_URL UV_CACHE_DIR UV_CONFIG_FILE UV_PYTHON_INSTALL_DIR
    APPDATA COMSPEC HOMEDRIVE HOMEPATH LOCALAPPDATA PATHEXT PROCESSOR_ARCHITECTURE PROGRAMDATA PROGRAMFILES SYSTEMDRIVE
    SYSTEMROOT TEMP TMP USERNAME USERPROFILE WINDIR""".split()  # noqa: SIM905
)
"""What a program needs to run, to install itself, to show a window and to reach the network. Names are matched in any
case. API keys and the like are left out."""
PASSED_VARIABLE = "REQUISITE_HUB_PASSED"
"""Names the variables that a host hands to the hub for the sake of one server, which the others must not get."""


def child_environment(own: Mapping[str, str | None], *, inherit_all: bool) -> dict[str, str]:
    """Returns the server's `own` variables, over those that it inherits."""
    if inherit_all:
        kept_back = {HOST_VARIABLE, PASSED_VARIABLE, *os.environ.get(PASSED_VARIABLE, "").split(",")}
        inherited = {name: value for name, value in os.environ.items() if name not in kept_back}
    else:
        inherited = {name: value for name, value in os.environ.items() if name.upper() in INHERITED}
    return inherited | {name: value for name, value in own.items() if value is not None}
