"""An answer that is no reply: what the server said, and what the user is told."""

from dataclasses import dataclass
from typing import Any

from kfc_llm.problems import Problem, diagnose
from kfc_llm.protocols.reading import as_object, as_string, error_within
from kfc_llm.settings import ModelSettings
from kfc_llm.transport import SILENCE, Answer
from kfc_runtime.proxies import route_to
from kfc_schemas.errors import BadInput, InfrastructureError, KfcError
from kfc_text.showing import one_line

_QUOTED_CHARS = 2000
"""A validation error may quote the whole request, in which any wording can occur."""


@dataclass(frozen=True)
class Complaint:
    problem: Problem
    status: int
    """Of the error, which may be inside an answer with the status 200."""
    wording: str
    """For matching: the message, and the error's other fields."""
    summary: str
    """For showing."""
    answer: Answer
    tries: int = 1


def read_complaint(answer: Answer, request: dict[str, Any], settings: ModelSettings) -> Complaint:
    if answer.status == SILENCE:
        return Complaint(Problem.TRANSIENT, SILENCE, "", answer.text, answer)
    error = error_within(answer.body)
    status, label, message = answer.status, f"HTTP {answer.status}", answer.message
    if status == 200:
        status = _inner_status(error)
        label = f"error {status} inside a reply" if error else "not a model's reply"
        message = as_string(as_object(error).get("message")) or as_string(error) or message
    # OpenRouter's own message only says that the provider failed.
    message += " " + as_string(as_object(as_object(error).get("metadata")).get("raw"))
    wording = f"{message[:_QUOTED_CHARS]} {str(error or '')[:_QUOTED_CHARS]}"
    said = one_line(settings.redact(message), 240)
    problem = diagnose(status, wording, model=request["model"], sent_tools="tools" in request)
    return Complaint(problem, status, wording, f"{label}: {said}" if said else label, answer)


def as_error(complaint: Complaint, settings: ModelSettings) -> KfcError:
    origin, model, said = settings.origin + route_to(settings.url), settings.require_model(), complaint.summary
    match complaint.problem:
        case Problem.REFUSED_KEY if not settings.key:
            return BadInput(f"{origin} needs a key; set OPENAI_API_KEY ({said})")
        case Problem.REFUSED_KEY:
            return BadInput(f"{origin} refused the key; check OPENAI_API_KEY ({said})")
        case Problem.UNKNOWN_MODEL | Problem.NO_ROUTE | Problem.OTHER_PROTOCOL if settings.model_protocol != "auto":
            return BadInput(
                f"{origin} does not serve the model {model} over the protocol {settings.model_protocol}; "
                f"check KFC_MODEL_PROTOCOL, KFC_MODEL and OPENAI_BASE_URL ({said})"
            )
        case Problem.UNKNOWN_MODEL | Problem.NO_ROUTE | Problem.OTHER_PROTOCOL:
            return BadInput(
                f"{origin} does not serve the model {model}; "
                f"check KFC_MODEL, and OPENAI_BASE_URL, which usually ends in /v1 ({said})"
            )
        case Problem.NO_CREDIT:
            return BadInput(f"the account at {origin} has no credit left ({said})")
        case Problem.CYBER_POLICY:
            return BadInput(
                f"{origin} refused the request under its cybersecurity policy (cyber_policy), and may suspend the "
                f"organisation's access; take it up with the provider before you resume ({said})"
            )
        case Problem.CONTENT_POLICY:
            return BadInput(f"{origin} refused the request's content, by moderation or a guardrail ({said})")
        case Problem.TRANSIENT:
            asked = f"; it asks to wait {complaint.answer.retry_after:.0f} s" if complaint.answer.retry_after else ""
            count = f" {complaint.tries} times" if complaint.tries > 1 else ""
            return outage(settings, f"failed{count}: {said}{asked}")
        case _:
            return outage(settings, f"rejected the request: {said}")


def outage(settings: ModelSettings, what: str) -> InfrastructureError:
    return InfrastructureError(f"the model endpoint {settings.origin}{route_to(settings.url)} {what}", retryable=False)


def tools_refused(said: str) -> BadInput:
    return BadInput(f"the endpoint refuses native tool calls; use the tool mode auto or text ({said})")


def _inner_status(error: Any) -> int:
    """What does not say otherwise is taken for a bad gateway."""
    code = str(as_object(error).get("code"))
    if code.isdecimal() and len(code) == 3 and 400 <= int(code) < 600:
        return int(code)
    return 400 if code.startswith("invalid_") else 502
