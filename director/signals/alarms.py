"""Reads the body of a signal to a scaling policy. One that is in doubt never counts as firing."""

import json

from planners.codes import Code
from planners.errors import DirectorError

_STATES = {
    "status": {"firing": True, "resolved": False},  # Alertmanager's webhook, and Grafana's
    "current": {"alarm": True, "ok": False, "insufficient data": False},  # Aodh's alarm
}
"""Whether an alarm fires, by the key that holds its state and by that state."""


def is_firing(body: bytes) -> bool:
    """Whether a signal asks for its policy to be applied. One without a body does, and so does `{}`."""
    try:
        fields = json.loads(body) if body.strip() else {}
    except (ValueError, RecursionError):
        raise _unreadable("the body is not JSON") from None
    if not isinstance(fields, dict):
        raise _unreadable("the body is not a JSON object")
    answers = [states.get(str(fields[key]).lower()) for key, states in _STATES.items() if key in fields]
    if None in answers or (fields and not answers):
        raise _unreadable("the body does not say whether its alarm is firing")
    return all(answers)


def _unreadable(cause: str) -> DirectorError:
    return DirectorError(Code.ValidationInvalidValue, cause, "send Alertmanager's webhook, Aodh's alarm, or no body")
