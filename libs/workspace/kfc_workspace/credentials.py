"""Telling credentials from source code, by a file's name and by what it holds."""

import re

_LOGIN = re.compile(
    r"(^|/)([._]netrc|\.pypirc|\.git-credentials|\.pgpass|\.s3cfg|\.vault-token|\.authinfo"
    r"|id_(rsa|dsa|ecdsa|ed25519)(_sk)?|\.aws/credentials|\.docker/config\.json|\.kube/config"
    r"|\.cargo/credentials(\.toml)?|\.gem/credentials|\.(ssh|gnupg)/.+)$"
)
_DOTENV = re.compile(r"(^|/)\.env(rc|([._-][^/]*)?)$")
_STORE = re.compile(
    r"(^|/)(\.?(secrets?|credentials)(\.(json|ya?ml|toml|ini|env|txt|csv|properties))?|client_secret[^/]*\.json"
    r"|\.npmrc|\.htpasswd|\.my\.cnf|kubeconfig|master\.key|[^/]+\.(p12|pfx|jks|keystore|ppk|kdbx|tfvars|tfstate))$",
    re.IGNORECASE,
)
_SAMPLE = re.compile(r"[._-](example|sample|template|dist|defaults?|schema|test(ing)?|pub)$")
_CODE = re.compile(
    r"\.(py[ix]?|[ch](pp|xx)?|cc|hh|S|dtsi?|rs|go|java|kts?|scala|cs|[cm]?[jt]sx?|rb|php|p[lm]|swift|lua|exs?|hs|ml|zig)$"
)
_CODE_OF_SETTINGS = re.compile(r"(settings|config|secrets?|credentials|keys)(\.local)?\.(py|[cm]?[jt]s|rb|php)$")
_FIXTURE = re.compile(r"(^|/)(_*fixtures?_*|test[_-]?data)/")
_TEST = re.compile(r"(^|/)(_*tests?_*|testing|specs?)/|(^|/)test_[^/]*$|[._](test|spec)\.\w+$")

_KEY_BLOCK = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----([^-]*(?:-[^-]+)*)")
_KEY_LINE = re.compile(rb"(?:\\n|[\s\"'])([A-Za-z0-9+/=]{16,})")
# Each starts with a literal, which the regular expression engine finds quickly.
_TOKENS = tuple(
    re.compile(pattern)
    for pattern in (
        rb"sk-(?<![\w-]sk-)(?=[\w-]{,200}\d)(?=[\w-]{,200}[A-Za-z0-9]{12})[\w-]{20,}",
        rb"k_live_(?<=[sr]k_live_)\w{16,}",
        rb"gh[pousr]_[A-Za-z0-9]{30,}",
        rb"github_pat_\w{30,}",
        rb"glpat-[\w-]{20,}",
        rb"xox[abprs]-[\w-]{16,}",
        rb"A[KS]IA(?<!\w....)[A-Z0-9]{16}\b",
        rb"AIza(?<!\w....)[\w-]{35}(?![\w+/])",
        rb"hf_(?<!\w...)[A-Za-z0-9]{30,}",
        rb"npm_[A-Za-z0-9]{30,}",
        rb"pypi-AgE[\w-]{40,}",
    )
)
_VALUE = rb"[\w+/=.@!#%^&*~-]{10,200}"
_KINDS_OF_KEY = (b"api", b"secret", b"access", b"private", b"auth", b"master", b"license", b"signing", b"encryption")
_BEFORE_KEY = b"|".join(rb"(?<=%skey)|(?<=%s[_.-]key)" % (kind, kind) for kind in _KINDS_OF_KEY)
_NAMES = (rb"passw(?:or)?d", rb"passphrase", rb"secret", rb"token", rb"key(?:%s)" % _BEFORE_KEY)
_QUOTED = tuple(re.compile(name + rb"[\"']?[ \t]*(?::|=>?|:=)[ \t]*[\"'](%s)[\"']" % _VALUE) for name in _NAMES)
_BARE = tuple(re.compile(name + rb"[ \t]*[:=][ \t]*(%s)(?![^\s;\"'])" % _VALUE) for name in _NAMES)
_IN_REQUESTS = (re.compile(rb"://[^\s/:@]{0,100}:([^\s/@$]{10,200})@"), re.compile(rb"bearer (%s)" % _VALUE))
_NOT_A_WORD = re.compile(rb"(?=.*\d)(?=.*[A-Za-z])(?![/.~])")


def is_login(path: str) -> bool:
    """A person's way into other machines, for which a build without a network has no use."""
    return bool(_LOGIN.search(path)) and not _SAMPLE.search(path) and not is_test(path)


def is_credential(path: str) -> bool:
    """By its name alone."""
    if _SAMPLE.search(path) or _CODE.search(path) or _FIXTURE.search(path):
        return False
    return bool(_DOTENV.search(path)) or (bool(_LOGIN.search(path) or _STORE.search(path)) and not is_test(path))


def may_serve_tests(path: str) -> bool:
    """If a test names the file. A name without a suffix could be any word."""
    return "." in path.rpartition("/")[2][1:] and not (_DOTENV.search(path) or _LOGIN.search(path))


def is_test(path: str) -> bool:
    return bool(_TEST.search(path) or _FIXTURE.search(path))


def is_code(path: str) -> bool:
    return bool(_CODE.search(path))


def holds_private_key(data: bytes) -> bool:
    return bool(_lines_of_keys(data))


def secrets_in(path: str, data: bytes, *, will_run: bool) -> set[bytes]:
    """If code `will_run`, it may compute with a constant that is named like a secret, so only known forms count."""
    found = {token for pattern in _TOKENS for token in pattern.findall(data)}
    if will_run and is_code(path) and not _CODE_OF_SETTINGS.search(path):
        return found
    lowered = data.lower()
    for pattern in (*_QUOTED, *_IN_REQUESTS, *(() if is_code(path) else _BARE)):
        values = (data[match.start(1) : match.end(1)] for match in pattern.finditer(lowered))
        found.update(filter(_NOT_A_WORD.match, values))
    return found if will_run else found | _lines_of_keys(data)


def _lines_of_keys(data: bytes) -> set[bytes]:
    return {line for block in _KEY_BLOCK.findall(data) for line in _KEY_LINE.findall(block)}
