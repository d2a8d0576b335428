"""The steps that every call goes through: it is authenticated, authorised, answered and recorded."""

import logging
from collections.abc import Callable
from typing import Any

from werkzeug.wrappers import Response

from bulkhead.sandbox.cloud.audit import ledger, records, selectors
from bulkhead.sandbox.cloud.call import Call, MalformedCall
from bulkhead.sandbox.cloud.permissions import decisions, identities, malformed, services
from bulkhead.sandbox.cloud.permissions.identities import CallerIdentity
from bulkhead.sandbox.cloud.permissions.needs import AccessCheck
from bulkhead.sandbox.cloud.refusals import Refusal, RefusalCause
from bulkhead.sandbox.cloud.sessions import Sessions
from bulkhead.sandbox.credentials import MANAGEMENT_ACCOUNT_ID

# The extensions find these keys in the WSGI environment.
CALL, CALLER, SESSIONS = "bulkhead.call", "bulkhead.caller", "bulkhead.sessions"

AskMoto = Callable[[str, dict[str, Any]], Response]
"""A function that has moto answer as an account, with these additions to the WSGI environment."""

log = logging.getLogger(__name__)


class Authorizer:
    """The enforcer of the deployed policies, which also writes each call's audit record."""

    def __init__(self, sessions: Sessions, *, enforcing: bool) -> None:
        self.sessions, self.enforcing = sessions, enforcing

    def admit(self, call: Call, answer: AskMoto, logged_in: CallerIdentity | None = None) -> Response:
        """Answer a call if its caller may make it. Raise `Refusal` for an unknown caller, who leaves no record."""
        if call.is_the_sandboxs_own:
            return self._pass(call, identities.presume(call, self.sessions), None, answer)
        who = logged_in or identities.authenticate(call, self.sessions)
        if who.account and not self.enforcing:  # Only a policy can let an anonymous caller in.
            return self._pass(call, who, None, answer)
        trails = selectors.logging_now()
        needs: list[AccessCheck] = []
        try:
            needs = services.needs(call, who.account)
            for need in needs:
                decisions.require(call, who, need)
            malformed.check(call)
            response = self._pass(call, who, services.owner(call, needs), answer)
        except MalformedCall as error:
            response = Refusal(RefusalCause.MALFORMED, str(error)).response(call)
        except Refusal as refusal:
            response = refusal.response(call)
        # A trail records its own start, and its own stop.
        self._record(call, who, needs, response, trails + selectors.logging_now() if call.writes else trails)
        return response

    def _pass(self, call: Call, who: CallerIdentity, owner: str | None, answer: AskMoto) -> Response:
        if call.is_dry_run:  # moto would carry out many of them.
            raise Refusal("DryRunOperation", "Request would have succeeded, but DryRun flag is set.", 412)
        if call.action.startswith("s3:ListObject") and ledger.is_awaited_by(call.labels["Bucket"]):
            ledger.deliver()
        more: dict[str, Any] = {CALL: call, CALLER: who, SESSIONS: self.sessions}
        if not who.account:  # A policy has let them in, and moto would now look for an ACL that does.
            more["HTTP_AUTHORIZATION"] = who.arn
        return answer(owner or who.account or MANAGEMENT_ACCOUNT_ID, more)

    def _record(
        self, call: Call, who: CallerIdentity, needs: list[AccessCheck], response: Response, trails: list[Any]
    ) -> None:
        try:
            for record in records.of(call, who, needs, response):
                ledger.add(record, trails)
        except Exception:  # The call has happened, and its caller must still get the answer.
            log.exception("could not record %s", call.action)
