"""Explain a request and its verdict as steps of evidence."""

from bulkhead.isolation.iam.evaluation import Decision, IamRequest, IamVerdict
from bulkhead.isolation.iam.patterns import Context
from bulkhead.isolation.steps import EvidenceStep


def steps(request: IamRequest, verdict: IamVerdict, chosen: Context) -> list[EvidenceStep]:
    """Return the call, with the condition keys that the caller has `chosen`, and then the deciding statements."""
    keys = [f"{key}={value if isinstance(value, str) else ','.join(value)}" for key, value in chosen.items()]
    call = f"calls {request.action} on {request.resource}" + (f" with {' and '.join(keys)}" if keys else "")
    evidence = [EvidenceStep("call", request.principal.text, call)]
    for statement in verdict.statements:
        verb = "may apply" if verdict.decision is Decision.UNKNOWN else "allows it" if statement.allows else "denies it"
        evidence.append(
            EvidenceStep("policy", statement.policy, f"statement {statement.sid or statement.index} {verb}")
        )
    if verdict.decision is Decision.UNKNOWN or (verdict.decision is not Decision.ALLOWED and not verdict.statements):
        evidence.append(EvidenceStep("policy", verdict.decision, verdict.reason))
    return evidence
