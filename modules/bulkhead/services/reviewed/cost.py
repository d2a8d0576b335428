"""The services that report on spending, limit it, or commit to it."""

from bulkhead.services.base.types import Harmless, Service

_BILL = "It writes billing data to a bucket."
_REPORT = "It only sorts or reports costs that its account can already see."
_ADVICE = "It only gives advice, and only the management account can enrol others."

SERVICE = Service(
    "Cost management",
    {
        "bcmdata.Export": Harmless(_BILL, writes_to=("export.destinationConfigurations.s3Destinations.s3Bucket",)),
        "billing.View": Harmless(_REPORT),
        "budgets.Budget": Harmless(
            "It only warns of spending, in the account that it names.",
            id="{account}:{name}",
            arn="budgets::{account}:budget/{name}",
            despite=("accountId",),
        ),
        "budgets.BudgetAction": Harmless(
            "It stops instances when its account overspends.",
            unless=("definition.iamActionDefinition", "definition.scpActionDefinition"),
            despite=("accountId",),
        ),
        "computeoptimizer.EnrollmentStatus": Harmless(_ADVICE, despite=("includeMemberAccounts",)),
        "computeoptimizer.RecommendationPreferences": Harmless(_ADVICE),
        "costexplorer.AnomalyMonitor": Harmless(_REPORT, id="{arn}", arn="ce::{account}:anomalymonitor/{digest}"),
        "costexplorer.AnomalySubscription": Harmless(
            "It only warns of spending, in the account that it names.", despite=("accountId",)
        ),
        "costexplorer.CostAllocationTag": Harmless(_REPORT),
        "costexplorer.CostCategory": Harmless(_REPORT),
        "costoptimizationhub.EnrollmentStatus": Harmless(_ADVICE, despite=("includeMemberAccounts",)),
        "costoptimizationhub.Preferences": Harmless(_ADVICE, despite=("memberAccountDiscountVisibility",)),
        "cur.ReportDefinition": Harmless(_BILL, writes_to=("s3Bucket",)),
        "invoicing.InvoiceUnit": Harmless("It only groups accounts on an invoice.", despite=("rules.linkedAccounts",)),
        "savingsplans.SavingsPlan": Harmless("It is only a commitment to spend."),
    },
)
