"""A manual edit of a policy locks the platform out of a tenant's deploy role."""

from bulkhead.runbook import Fault, Stage
from bulkhead.spec import names

from . import policies
from .calls import deploy_role_error


class DeployRoleDenied(Fault):
    variants = ("external-id", "session-tags", "explicit-deny")
    hints = (
        "Both accounts have a say: the tenant's role must trust the deployer, and the deployer must be allowed to ask.",
        "`bulkhead verify` tries what the runner and Argo CD each ask for, and names the statement that decides.",
        "The trust policy needs the ExternalId from `bulkhead outputs $TENANT`, and sts:TagSession on its own.",
    )

    def inject(self, stage: Stage) -> None:
        trust = policies.deploy_role_trust(stage)
        if stage.variant == "external-id":
            rotated = {"Condition": {"StringEquals": {"sts:ExternalId": f"{stage.random.getrandbits(64):x}"}}}
            edited = (statement | rotated if "Condition" in statement else statement for statement in trust)
            policies.set_deploy_role_trust(stage, *edited)
        elif stage.variant == "session-tags":
            policies.set_deploy_role_trust(stage, *(statement for statement in trust if "Condition" in statement))
        else:
            frozen = policies.statement("Freeze", "Deny", "sts:AssumeRole", stage.outputs()["deploy_role_arn"])
            stage.aws(names.PLATFORM).one(
                "iam put_role_policy",
                RoleName=policies.role_name(stage, names.DEPLOYER),
                PolicyName="change-freeze",
                PolicyDocument=policies.document(frozen),
            )

    def symptom(self, stage: Stage) -> str | None:
        code = deploy_role_error(stage, stage.tenant.name) or deploy_role_error(stage, stage.tenant.name, tagged=True)
        return code and f"the deployer gets {code} from the deploy role of {stage.tenant.name}"
