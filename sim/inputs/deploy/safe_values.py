"""Which values of a launch command are known not to be secrets.

A list of secret-looking names can never be complete, so a value is kept only if it has one of the
forms below.
"""

import re

from sim.inputs.deploy.flags import canonical, parser_choices
from sim.inputs.deploy.shell.variables import without_unknowns

# A name like these overrules the form of its value, since a PIN is a number too.
_SECRET_NAME = re.compile(
    r"(?<![a-z])(token|pass|pwd|pin|pat|dsn|sig|auth)(?![a-z])|keys?(?![a-z])|secret|passw"
    r"|passphrase|credential|authoriz|cookie|header|signature|bearer|connection.?string"
)
_NUMBER = r"[-+]?\d{1,16}(\.\d{1,16})?(e[-+]?\d{1,3})?( ?[kmgt]i?b?)?"
_NUMBERS = re.compile(rf"\[?{_NUMBER}(, ?{_NUMBER})*\]?", re.IGNORECASE)
_LOCAL_ADDRESS = re.compile(
    r"((https?|tcp)://)?(localhost|\*|::|\d{1,3}(\.\d{1,3}){3})(:\d{1,5})?/?"
)
_COMMON_WORDS = frozenset(
    ("", "true", "false", "yes", "no", "on", "off", "none", "null", "spawn", "fork")
)
_PATH = re.compile(r"(file://|~|\.{1,2})?/[\w./' -]*|\w[\w./-]*\.(ya?ml|json|jinja2?|toml|txt|py)")
# Base64 has slashes too, so a long run of both cases and digits is not part of a path or a key.
_RANDOM_TEXT = re.compile(
    r"(?<![^\W_])(?=[^\W_]*\d[A-Za-z])(?=[^\W_]*[a-z])(?=[^\W_]*[A-Z])[^\W_]{12}"
)
_PLAIN_NAME = re.compile(r"[\w./:+-]+")
_SERVER_URL = re.compile(r"\w+://(:?@)?[\w.-]+(:\d{1,5})?/?|fs://[\w.:-]+/[\w./-]*")
# kvworth reads these settings, whose values are names of models, classes, folders and rules.
_MODELLED_NAMES = frozenset(
    (
        *("model", "served-model-name", "tokenizer", "quantization", "speculative-method"),
        *("kv-connector", "kv-connector-module-path", "kv-role", "spec-name", "kv-offload-backend"),
        *("type", "eviction-policy", "root-dir", "base-path", "lmcache-local-disk"),
    )
)
REMOTE_URL = "LMCACHE_REMOTE_URL"


def names_a_secret(name: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
    return bool(_SECRET_NAME.search(words))


def looks_random(text: str) -> bool:
    return bool(_RANDOM_TEXT.search(text))


def is_safe(text: str, name: str) -> bool:
    """Return whether the value of the flag, variable or JSON key `name` may be stored."""
    known_text = without_unknowns(text)  # the rest comes from the user's own variables
    if known_text.lower() in _COMMON_WORDS or known_text.lower() in parser_choices():
        return True
    if _NUMBERS.fullmatch(known_text) or _LOCAL_ADDRESS.fullmatch(known_text):
        return True
    if canonical(name) in _MODELLED_NAMES and _PLAIN_NAME.fullmatch(known_text):
        return True
    if name == REMOTE_URL and _SERVER_URL.fullmatch(known_text):
        return True
    return bool(_PATH.fullmatch(known_text)) and not looks_random(known_text)
