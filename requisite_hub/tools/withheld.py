"""The names of files that hold secrets, and the names that people and programs give to copies of a file."""

import fnmatch
import functools
import os
import re

_SECRETS = """
    .env .env.* .env-* .env_* *.env .envrc env.bak env.backup env.old env.orig env.save .dev.vars .flaskenv
    .netrc _netrc .npmrc .pypirc .pgpass .pg_service.conf .my.cnf .mylogin.cnf .htpasswd .git-credentials .authinfo
    *.pem *.key *.p8 *.p12 *.pfx *.ppk *.jks *.keystore *.kdbx *.keychain *.keychain-db *.keytab *.ovpn
    *.tfstate *.tfvars .terraformrc .terraform.d .vault-token .vault_pass* .*_history
    id_rsa* id_dsa* id_ecdsa* id_ed25519* ssh_host_*_key .ssh .gnupg .password-store .mozilla .thunderbird .secrets
    login?data logins.json key[34].db cookies.sqlite
    .aws .azure .kube .docker .oci .s3cfg .boto .databrickscfg .sentryclirc .mcp-auth kubeconfig *.kubeconfig
    *_accesskeys.csv accesskeys.csv rootkey.csv local.settings.json
    pgpass.conf .renviron .yarnrc.yml wp-config.php
    .claude.json .credentials.json .mcp.json mcp.json mcp_config.json claude_desktop_config.json .codex hub.yaml
    .git .gitconfig
"""
"""The last two hold every past version of every file, and settings that name programs for git to run."""
_SECRET_DATA = """
    credentials* *[-_.]credentials.* secrets secrets.* secret.* *[-_.]secrets.* client_secret*
    service[-_]account*.json serviceaccount*.json *adminsdk*.json token.json token.pickle oauth_creds.json
    secrets[-_]*.json secrets[-_]*.yaml secrets[-_]*.yml secrets[-_]*.toml
"""
"""Source code and its folders have these names too, so they count for other files only."""
_SECRET_FOLDERS = ("secrets", "credentials")
_STORES = """
    .config/gh .config/gcloud .config/hub .config/glab-cli .config/github-copilot .config/rclone .config/op
    .config/doctl .config/sops .config/stripe .config/netlify .config/configstore .config/google-chrome
    .config/chromium .config/bravesoftware containers/auth.json .composer/auth.json composer/auth.json
    opencode/auth.json pypoetry/auth.toml .m2/settings.xml .m2/settings-security.xml .gradle/gradle.properties
    huggingface/token huggingface/stored_tokens .huggingface/token .kaggle/kaggle.json .dbt/profiles.yml
    share/keyrings share/python_keyring library/keychains library/cookies roaming/gcloud etc/shadow etc/gshadow
    .bundle/config playwright/.auth
"""
"""Known by their folder and name together."""
_COMPOSER_LOGINS = "auth.json"
"""Known by the `composer.json` beside it. Elsewhere that name mostly holds translations."""
_is_public = re.compile(r".*\.(?:(?:example|sample|template|dist)(?:\.(?:ya?ml|json|toml|env))?|pub)").fullmatch
"""Templates, such as `.env.example` and `secrets.example.yaml`, and public keys."""
_SOURCE = re.compile(
    r".*\.(py[ic]?|[cm]?[jt]sx?|map|go|rs|java|kt|scala|rb|php|cs|c|h|cc|cpp|hpp|swift|dart|ex|tf|proto|vue|svelte"
    r"|mdx?|rst|adoc|html|css|svg|png)"
).fullmatch
_COPY_WORD = (
    r"(?:copy(?: \d+)?|kopi[aeo]?|kopya|c[oó]pi[ae]|копия|副本|コピー|복사본|bak|bk|backup|bkp|old|orig|original|saved?"
    r"|prev|previous|new|tmp|temp|v?\d[\d_t.-]*"
    # Those of Jupyter, git's mergetool, Syncthing, Nextcloud and OneDrive.
    r"|checkpoint|(?:backup|base|local|remote)_\d+|(?:sync-)?conflict-[\w-]+|(?:desktop|laptop)-\w{7,8})"
)
_COPY_MARK = re.compile(
    rf"^(?:copy of |backup[-_ ]|old[-_]|\.#|#)|[~#]+(?=\.|$)"
    rf"|[-_ .]+{_COPY_WORD}\d*(?=\.|$| \()| ?\([^)]*\)| ?(?<=\D)\d+(?=\.|$)"
)


def _any_of(patterns: str) -> "re.Pattern[str]":
    return re.compile("|".join(map(fnmatch.translate, patterns.split())))


_secret = _any_of(_SECRETS).match
_secret_data = _any_of(_SECRET_DATA).match
_IN_STORES: dict[str, set[str]] = {}
for _store in _STORES.split():
    _folder, _, _name = _store.partition("/")
    _IN_STORES.setdefault(_folder, set()).add(_name)


@functools.lru_cache(maxsize=2**15)
def originals(name: str) -> frozenset[str]:
    """Give a name in lower case, with the names of the files that it may be a copy of."""
    name = name.lower()
    if os.name == "nt":
        name = name.partition(":")[0].rstrip(". ")  # Windows opens the same file under these spellings.
    if _is_public(name):
        return frozenset([name])
    names = {name, _COPY_MARK.sub("", name)}
    if re.fullmatch(r"\..+\.(sw[a-p]|un~)", name):  # Vim puts a dot before its copies.
        names.add(name[1:])
    # Any ending may mark a copy, as in `server.key.2`, but `config.env.js` is a program.
    for whole in [each for each in names if not _SOURCE(each)]:
        names.update(whole[: dot.start()] for dot in re.finditer(r"(?<=.)\.", whole))
    return frozenset(names)


def _is_secret_anywhere(name: str) -> bool:
    return not _is_public(name.lower()) and any(map(_secret, originals(name)))


def _is_secret_data(name: str, in_secret_folder: bool) -> bool:
    lowered = name.lower()
    if _is_public(lowered) or _SOURCE(lowered):
        return False
    return in_secret_folder or any(map(_secret_data, originals(name)))


def _is_secret_folder(folder: str) -> bool:
    """Secrets are often sorted by environment, as in `secrets/prod`."""
    above, _, name = folder.rpartition(os.sep)
    return not all(originals(each).isdisjoint(_SECRET_FOLDERS) for each in (name, above.rpartition(os.sep)[2]))


@functools.lru_cache(maxsize=2**10)
def is_ordinary_folder(folder: str) -> bool:
    """Tell whether only a name that `may_be_secret` can be a secret in this folder."""
    parents = originals(folder.rpartition(os.sep)[2])
    return _IN_STORES.keys().isdisjoint(parents) and not _is_secret_folder(folder)


@functools.lru_cache(maxsize=2**15)
def may_be_secret(name: str) -> bool:
    return _is_secret_anywhere(name) or _is_secret_data(name, False) or _COMPOSER_LOGINS in originals(name)


def is_secret(folder: str, name: str) -> bool:
    """Tell whether what has this name in this folder is taken to hold secrets."""
    if is_ordinary_folder(folder) and not may_be_secret(name):
        return False
    if _is_secret_anywhere(name):
        return True
    if _COMPOSER_LOGINS in originals(name) and os.path.exists(folder + os.sep + "composer.json"):  # noqa: PTH110
        return True
    parents = originals(folder.rpartition(os.sep)[2])
    if any(originals(name).intersection(_IN_STORES.get(parent, ())) for parent in parents):
        return True
    return _is_secret_data(name, _is_secret_folder(folder)) and not os.path.isdir(folder + os.sep + name)  # noqa: PTH112
