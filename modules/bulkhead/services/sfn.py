"""AWS Step Functions, whose resources have no policies of their own."""

from bulkhead.services.base.types import Harmless, Service

SERVICE = Service(
    "Step Functions",
    {
        "sfn.StateMachine": Harmless(
            "Only its own account can start it, it can do only what its role allows, and its logs stay in the account.",
            id="{arn}",
            arn="states:{region}:{account}:stateMachine:{name}",
            despite=("loggingConfiguration.logDestination",),
        ),
        "sfn.Activity": Harmless(
            "Only its own account's workers can take its tasks.",
            id="{arn}",
            arn="states:{region}:{account}:activity:{name}",
        ),
        "sfn.Alias": Harmless("It only names versions of a state machine."),
    },
)
