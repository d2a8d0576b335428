"""Making a piece of a log fit to show, with no secrets and nothing that a terminal would obey."""

import re

HIDDEN = "[hidden]"
MAX_QUOTE = 400

_ESCAPE = re.compile(
    r"(?:\x1b|#033|\\u001b|\^\[)\[[0-?]{0,32}[ -/]{0,4}[@-~]"  # rsyslog, JSON and `cat -v` spell the escape out
    r"|\x1b[\]P^_][^\x07\x1b]{0,512}(?:\x07|\x1b\\)"
    r"|\[(?:\d{1,2};)*\d{1,2}m(?=[(\[ ]|$)"  # what is left of a colour once pasted
)
_NAME = r"(?:token|secret|passw|passphrase|pwd|credential|cookie|auth|signature|[_-]key|apikey|accesskey|[_-]pass\b)"
_VALUE = r"""(?:"[^"]*"?|'[^']*'?|(?:(?:Bearer|Basic|Token) )?\S+)"""
_SECRETS = [
    re.compile(rf"""({_NAME}[\w.-]{{0,40}}["']? ?[=:] ?){_VALUE}""", re.IGNORECASE),
    re.compile(rf"(--[\w-]{{0,40}}?(?:token|secret|password|key)[\w-]{{0,40}} |\bBearer ){_VALUE}", re.IGNORECASE),
    re.compile(r"(://)[^/\s]+(?=@)"),
    re.compile(r"(://[^\s?]+\?)\S+"),  # a signed URL
    re.compile(r"()(?:\b(?:hf_|gh[pousr]_|github_pat_|glpat-|sk-|xox[a-z]-|nvapi-)|AKIA|ASIA|AIza|eyJ)[\w.-]{12,}"),
    re.compile(r"(PRIVATE KEY-----).*"),
    # This hides whatever else looks random.
    re.compile(r"()\b[0-9a-f]{32,}|(?<![\w+/])(?=[\w+/]*\d)(?=[\w+/]*[a-z])(?=(?:[\w+/]*?[A-Z]){8})[A-Za-z0-9+/]{32,}"),
]


def uncoloured(text: str) -> str:
    return _ESCAPE.sub("", text)


def without_secrets(text: str) -> str:
    for secret in _SECRETS:
        text = secret.sub(rf"\1{HIDDEN}", text)
    return text


def quote(text: str) -> str:
    """Return a message as a report may show it: printable, without secrets, and not too long."""
    text = without_secrets("".join(filter(str.isprintable, text)))
    return text if len(text) <= MAX_QUOTE else text[: MAX_QUOTE - 3] + "..."
