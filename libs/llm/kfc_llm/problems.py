"""What an endpoint's error means. Status codes differ between providers, so the wording counts too."""

import re
from enum import Enum, auto


class Problem(Enum):
    CONTEXT_OVERFLOW = auto()
    NO_NATIVE_TOOLS = auto()
    REFUSED_KEY = auto()
    UNKNOWN_MODEL = auto()
    NO_ROUTE = auto()
    """The path is not served, or else the model."""
    OTHER_PROTOCOL = auto()
    NO_CREDIT = auto()
    CYBER_POLICY = auto()
    CONTENT_POLICY = auto()
    TRANSIENT = auto()
    REJECTED = auto()


def any_of(*wordings: str) -> re.Pattern[str]:
    return re.compile("|".join(wordings), re.IGNORECASE)


_OVERFLOW = any_of(
    r"context[ _-]?(length|window|size|limit)",
    r"(prompt|input|request|conversation|messages?|payload|entity)( is| was| are)?[ _]too[ _](long|large)",
    r"too many (input |prompt )?tokens",
    r"maximum (prompt|model|input|sequence|allowed input) length",
    r"max_(model|seq)_len",
    r"(input|prompt) (token count|length|tokens).{0,60}(exceed|longer)",
    r"exceed.{0,40}(token limit|number of tokens|max(imum)? (message )?tokens)",
    r"token limit.{0,20}(exceed|reached)",
    r"reduce the length",
    r"range of input length",
    r"`inputs`.{0,60}must (be <=|have less than)",
)
_ABOVE_RATE_LIMIT = any_of(r"request too large")
_TOOLS = any_of(r"\btools?(\b|_)", r"\bfunctions?[ _-]?call", r"\bfunctions\b")
_UNSUPPORTED = any_of(r"support", r"requires", r"not (implemented|enabled|allowed)", r"unknown", r"unrecognized")
_KEY = any_of(r"(invalid|incorrect|missing|expired)[ _]api[ _-]?key", r"api[ _-]?key.{0,20}(not valid|invalid|expired)")
_MODEL = any_of(
    r"\bmodel[ _:'\"`]*(is |was |does )?not[ _](found|exist)",
    r"\b(unknown|invalid|no such)[ _]model\b",
    r"not a valid model",
)
_CREDIT = any_of(r"insufficient[ _](quota|balance|credit|funds)", r"credit balance")
_CYBER_POLICY = any_of(r"cyber_policy")
_CONTENT_POLICY = any_of(
    r"\b(input|prompt|request|content|message) (was|has been|is) flagged",
    r"requires moderation|moderation_blocked|guardrail",
    r"content[ _](management )?(policy|filter)|usage polic",
    r"bio_policy|policy_violation",
)
NAMES_OTHER_PROTOCOL = any_of(
    r"/responses\b|\bresponses (api|endpoint)",
    r"not a chat model",
    r"(not|n't) (supported|accessible|available).{0,20}/chat/completions",
    r"chatCompletion operation does not work|OperationNotSupported|requested operation is unsupported",
)
"""Than chat completions."""


def diagnose(status: int, message: str, *, model: str, sent_tools: bool) -> Problem:
    # A model may be called `llama-tool-use`.
    message = re.sub(rf"(?<![\w-]){re.escape(model)}(?![\w-])", "", message) if model != "model" else message
    if status == 402 or _CREDIT.search(message):
        return Problem.NO_CREDIT
    if _CYBER_POLICY.search(message):
        return Problem.CYBER_POLICY
    if status == 429:
        # One request above the limit of tokens a minute never passes, however long we wait.
        return Problem.CONTEXT_OVERFLOW if _ABOVE_RATE_LIMIT.search(message) else Problem.TRANSIENT
    # A moderation error quotes the input, so its other words mean nothing. A moderation service can be down, too.
    if _CONTENT_POLICY.search(message) and status not in (500, 503, 504):
        return Problem.CONTENT_POLICY
    if status == 413 or _OVERFLOW.search(message):
        return Problem.CONTEXT_OVERFLOW
    if status in (401, 403) or _KEY.search(message):
        return Problem.REFUSED_KEY
    if _MODEL.search(message):
        return Problem.UNKNOWN_MODEL
    transient = status in (408, 409) or status >= 500
    if sent_tools and _TOOLS.search(message) and (not transient or _UNSUPPORTED.search(message)):
        return Problem.NO_NATIVE_TOOLS
    if status in (404, 405, 501):
        return Problem.NO_ROUTE
    if transient:
        return Problem.TRANSIENT
    return Problem.OTHER_PROTOCOL if NAMES_OTHER_PROTOCOL.search(message) else Problem.REJECTED
