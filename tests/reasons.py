"""Finding a result's reasons by their kind, so that a test still checks after a rewording."""

from sim.interfaces.wording.reasons import find_reasons


def reason_kinds(result):
    return [reason.kind for reason in find_reasons(result.findings)]


def reason_text(result, kind):
    """Return the sentence of the result's only reason of this kind."""
    (text,) = [reason.text for reason in find_reasons(result.findings) if reason.kind is kind]
    return text
