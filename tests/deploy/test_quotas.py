"""moto has few of the quotas, so a stand-in answers here."""

from dataclasses import astuple

from bulkhead.deploy import quotas
from bulkhead.spec import load
from support.labs import ON_AWS


class NewAccount:
    """With no organisation yet, and no P instances allowed."""

    def in_region(self, region):
        return self

    def one(self, call, absent=None, QuotaCode=None, **_):
        return {} if absent else {"Quota": {"Value": 0 if QuotaCode == "L-417A185B" else 10}}

    def listed(self, call, key, InstanceTypes):
        return [
            {"InstanceType": name, "VCpuInfo": {"DefaultVCpus": 192 if "48x" in name else 2}} for name in InstanceTypes
        ]


def test_a_quota_that_is_too_low_is_named_with_its_code():
    found = {name: rest for name, *rest in map(astuple, quotas.checks(load.loads(ON_AWS).lab, NewAccount()))}
    assert found.pop("tenant-a: vCPUs of P instances") == [
        "problem",
        "needs 768 of 0; ask Service Quotas to raise L-417A185B",
    ]
    assert found["management: accounts"] == ["ok", "needs 5 of 10"]
    assert {state for state, _ in found.values()} == {"ok"}
