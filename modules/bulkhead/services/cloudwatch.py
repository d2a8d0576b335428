"""Amazon CloudWatch: alarms and what they notify. Logs and EventBridge have modules of their own."""

import re
from collections.abc import Iterable, Iterator

from bulkhead.services.base.facts import Transfer
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.types import Harmless, Modelled, Service

# This maps AWS's name for each list of actions to the provider's.
_ACTIONS = {
    "AlarmActions": "alarmActions",
    "InsufficientDataActions": "insufficientDataActions",
    "OKActions": "okActions",
}
_ON_ITS_OWN_INSTANCE = re.compile(r"arn:[\w-]+:automate:")
_ALARM_ARN = "cloudwatch:{region}:{account}:alarm:"


def _notifications(name: str, actions: Iterable[str]) -> Iterator[Transfer]:
    for arn in dict.fromkeys(actions):
        if not _ON_ITS_OWN_INSTANCE.match(arn):
            yield Transfer(f"alarm {name}", "notification", arn, is_alert=True)


def _alarm(plan: Plan, resource: PlannedResource) -> None:
    actions = (arn for key in _ACTIONS.values() for arn in resource[key] or ())
    plan.state(resource, *_notifications(resource["alarmName"] or resource["name"], actions))


def _list_alarms(caller: Calls) -> Listed:
    response = caller.pages("cloudwatch describe_alarms", AlarmTypes=["CompositeAlarm", "MetricAlarm"])
    for alarm in (*response.get("MetricAlarms", ()), *response.get("CompositeAlarms", ())):
        yield from _notifications(alarm["AlarmName"], (arn for key in _ACTIONS for arn in alarm.get(key, ())))


SERVICE = Service(
    "CloudWatch",
    {
        # An alarm sees another account's metrics only through that account's own link, which is judged.
        "cloudwatch.MetricAlarm": Modelled(
            _alarm, id="{name}", arn=_ALARM_ARN + "{name}", despite=("metricQueries.accountId",)
        ),
        "cloudwatch.CompositeAlarm": Modelled(_alarm, id="{alarmName}", arn=_ALARM_ARN + "{alarmName}"),
        "cloudwatch.AlarmMuteRule": Harmless("It only silences alarms."),
        "cloudwatch.ContributorInsightRule": Harmless("It only counts log events, in the same account."),
        "cloudwatch.ContributorManagedInsightRule": Harmless("It only counts requests, in the same account."),
        "cloudwatch.Dashboard": Harmless("It shows only what its viewer may read.", only_reads=("dashboardBody",)),
        "cloudwatch.InternetMonitor": Harmless(
            "It only measures latency, for a number of cities' networks.",
            despite=("maxCityNetworksToMonitor",),
            writes_to=("internetMeasurementsLogDelivery.s3Config.bucketName",),
        ),
        "cloudwatch.MetricStream": Harmless(
            "It feeds a Firehose stream of the same account, whose destination is judged.",
            despite=("includeLinkedAccountsMetrics",),
        ),
        "cloudwatch.OtelEnrichment": Harmless("It only adds labels to the account's own metrics."),
    },
    clients=("cloudwatch",),
    regional=(_list_alarms,),
    permissions=("cloudwatch:DescribeAlarms",),
)
