"""Which templates can read a part of a module's result that they do not name."""

import re

import pytest
from ansible._internal._templating._jinja_bits import AnsibleEnvironment

from bulkhead.fleet.controller.exposure import exposes
from bulkhead.fleet.roles import Roles


def is_exposed(expression, names=("result",)):
    environment = AnsibleEnvironment()
    return exposes(environment._generate(environment.parse("{{ " + expression + " }}"), None, None), names)


@pytest.mark.parametrize(
    "expression",
    [
        "result",
        "result[key]",
        "result | to_json",
        "result.get(key).HOME",
        "result.values() | list",
        "result.stat",
        "result.ansible_facts[key]",
        "result.results[0] | dict2items",
        "result.files | map(attribute=key)",
        "other | default(result)",
        "hostvars[peer].result[key]",
        "hostvars[peer][key].rc",
        "vars[key]",
        "lookup('vars', key)",
    ],
)
def test_a_computed_key_or_a_whole_value_exposes_a_result(expression):
    assert is_exposed(expression)


@pytest.mark.parametrize(
    "expression",
    [
        "other[key]",
        "result.rc",
        "result.get('rc')",
        "result is changed",
        "result.stat.exists",
        "result['gpu_host'].driver.values() | join(' ')",
        "result.files | default([]) | map(attribute='path') | map('basename')",
        "result.files | length",
        "hostvars[peer].result.rc",
        "peers | map('extract', hostvars, 'ansible_host')",
    ],
)
def test_a_named_key_does_not(expression):
    assert not is_exposed(expression)


def test_the_bundled_roles_list_of_secrets_exposes_no_access_time():
    tasks = (Roles.find(None).path / "roles/host_secrets/tasks/files.yml").read_text()
    (expression,) = re.findall(r"\{\{ (host_secrets_found.*?) \}\}", tasks, re.DOTALL)
    assert not is_exposed(expression, ["host_secrets_found"])
