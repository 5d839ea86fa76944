"""The URL of a database or a broker, and the secrets that may be written in it.

Secrets are taken out as a URL enters the settings, so that nothing can store or print them. They
stay in this process's memory, for the source that connects.
"""

import re
from urllib.parse import unquote

from ..common.errors import Refused

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.:_-]*)://")
_SECRET_KEY = re.compile(r"(?i).*(passw|pwd|token|secret|credential|signature|[_-]key$).*")
_HIDDEN = "***"

# By a URL without its secrets: the URL as it was given, and the secrets.
_given: dict[str, tuple[str, list[str]]] = {}


def scheme_of(table: object) -> str | None:
    """The scheme of a URL, in lower case. None for a path or a frame."""
    found = _SCHEME.match(table) if isinstance(table, str) else None
    return found[1].lower() if found else None


def without_secrets(table: object) -> object:
    """Take the password and tokens out of a URL, or of each in a list. Other values are unchanged.

    It raises Refused itself, since the message for a ValueError would quote the URL.
    """
    if type(table) is list or (type(table) is tuple and any(map(scheme_of, table))):
        return list(map(without_secrets, table))
    if not isinstance(table, str) or (scheme := scheme_of(table)) in (None, "s3"):
        return table
    rest, user, secrets = table.partition("://")[2], "", []
    if not rest.startswith("/") and "@" in rest:
        login, _, rest = rest.rpartition("@")
        if re.search("[/?#@]", login):  # so where the password ends is not clear
            raise _unclear(f"{scheme}://")
        name, _, password = login.partition(":")
        user, secrets = f"{name}@" if name else "", [password]
    place, _, query = rest.partition("?")
    pairs = [pair.partition("=") for pair in query.split("&") if pair]
    hidden = [pair for pair in pairs if _SECRET_KEY.fullmatch(unquote(pair[0]))]
    if hidden and not all(equals for _, equals, _ in pairs):
        raise _unclear(f"{scheme}://")
    secrets = [each for each in (*secrets, *(value for _, _, value in hidden)) if each]
    kept = "&".join("".join(pair) for pair in pairs if pair not in hidden)
    url = f"{scheme}://{user}{place}{'?' if kept else ''}{kept}"
    if secrets:
        _given[url] = f"{scheme}://{table.partition('://')[2]}", secrets
    return url


def with_secrets(url: str) -> str:
    """The URL as this process was last given it. It is only for connecting."""
    return _given[url][0] if url in _given else url


def redacted(message: str, url: str) -> str:
    """A client's message without the URL's secrets, which some errors quote."""
    whole, secrets = _given.get(url, (url, []))
    message = message.replace(whole, url)
    for secret in sorted({*secrets, *map(unquote, secrets)}, key=len, reverse=True):
        message = message.replace(secret, _HIDDEN)
    return message


def _unclear(place: str) -> Refused:
    cause = "a URL's user, password and parameters must not hold a bare @, /, ?, # or &"
    return Refused(cause, place, "Percent-encode it, as in %40 for @.")
