"""A team asks for a tenant."""

from bulkhead.runbook import Fault, Stage
from bulkhead.spec import names

from .calls import deploy_role_error

NEWCOMER = "drill-newcomer"


class TenantOnboarding(Fault):
    planned = True
    hints = (
        "See `bulkhead tenant add --help`. With --bare, there is much less to deploy.",
        "Only two stacks change: the organisation's, for the account, and the tenant's own.",
    )

    def prepare(self, stage: Stage) -> None:
        stage.alert["TENANT"] = NEWCOMER

    def inject(self, stage: Stage) -> None:
        """Do nothing, since the request itself is the symptom."""

    def symptom(self, stage: Stage) -> str | None:
        if "deploy_role_arn" not in stage.outputs(NEWCOMER):
            return f"{NEWCOMER} is not deployed"
        code = deploy_role_error(stage, NEWCOMER)
        return code and f"the platform gets {code} from the deploy role of {NEWCOMER}"

    def unmended(self, stage: Stage) -> str | None:
        tables = stage.aws(names.PLATFORM).listed("ec2 describe_route_tables", "RouteTables")
        peering = stage.outputs(NEWCOMER)["peering_id"]
        targets = [route.get("VpcPeeringConnectionId") for table in tables for route in table["Routes"]]
        if targets.count(peering) != len(stage.lab.zone_ids):
            return f"not every zone of the platform routes to {NEWCOMER}"
        return None
