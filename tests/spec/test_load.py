import codecs
import json

import jsonschema
import pytest
from ruamel.yaml import YAML

from bulkhead.errors import InputError
from bulkhead.spec import document, instances, load
from bulkhead.spec.problems import BadLabError
from support.commands import REPOSITORY
from support.labs import ON_AWS, SMALLEST, edited, with_tenants

FLOW = "flows:\n  - {from: platform, to: gpu_hosts, port: 9400, reason: Metrics}\n"


def problems(text):
    with pytest.raises(BadLabError) as refusal:
        load.loads(text)
    return [(problem.line, problem.message) for problem in refusal.value.problems]


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("10.20.0.0/16", "10.10.8.0/21", 12, "overlaps tenant-a's 10.10.0.0/16; the next free range is 10.20.0.0/16"),
        ("10.20.0.0/16", "10.0.0.0/18", 12, "overlaps the platform's 10.0.0.0/16"),
        ("10.20.0.0/16", "172.20.0.0/16", 12, "overlaps service_cidr's"),
        ("10.20.0.0/16", "10.20.0.1/16", 12, "has host bits set; write 10.20.0.0/16"),
        ("10.20.0.0/16", "10.300.0.0/16", 12, "is not an IPv4 range"),
        ("10.20.0.0/16", "10.20.0.0", 12, "write it like 10.10.0.0/16"),
        ("10.20.0.0/16", "fd00::/48", 12, "is not an IPv4 range"),
        ("10.20.0.0/16", "10.20.0.0/24", 12, "too small; use a /16 to a /21"),
        ("10.20.0.0/16", "10.20.0.0/15", 12, "too large"),
        ("10.20.0.0/16", "100.64.0.0/16", 12, "is not private"),
        ("name: tenant-b", "name: tenant-a", 11, "duplicate tenant 'tenant-a'"),
        ("name: tenant-b", "name: Tenant_B", 11, "lower-case letters"),
        ("name: tenant-b", "name: a--b", 11, "single hyphens"),
        ("name: tenant-b", 'name: "b\\n"', 11, "lower-case letters"),
        ("name: tenant-b", f"name: {'b' * 30}", 11, "up to 29"),
        ("name: tenant-b", "name: platform", 11, "names a part of the lab itself"),
        ("name: demo", "name: internal", 2, "AWS refuses names that begin with 'internal-'"),
        ("name: demo", "name: ../demo", 2, "lower-case letters"),
        ("name: demo", "name: demo\nname: other", 3, "duplicate key 'name', first on line 2"),
        ("name: demo\n", "", 1, "the lab file has no 'name'; add it"),
        ("gpu_hosts", "gpu_host", 10, "unknown key 'gpu_host' in tenants[0]; did you mean 'gpu_hosts'?"),
        ("cidr: 10.20", "cdir: 10.20", 12, "did you mean 'cidr'?"),
        ("gpu_hosts: {count: 4,", "cluster: {gpu_pool: {sise: 1}}\n    gpu_hosts: {", 10, "did you mean 'size'?"),
        ("region: us-east-1", "colour:", 4, "unknown key 'colour' in the lab file; the keys here are version,"),
        ("version: 1", "version: 2\nnovelty: true", 1, "version 2 is newer than this Bulkhead reads (1); upgrade"),
        ("us-east-1", "us-east1", 4, "use one of ap-northeast-1"),
        ("region: us-east-1", "zones: [use1-az1, use1-az3]", 4, "not the ID of a zone with EKS"),
        ("region: us-east-1", "zones: [use1-az1]", 4, "need two zones"),
        ("region: us-east-1", "tags: {aws:team: x}", 4, "reserved"),
        ("region: us-east-1", "tags: {Team: x, team: y}", 4, "IAM takes the tag 'team' for 'Team'"),
        ("region: us-east-1", "tags: {team: <b>}", 4, "AWS refuses '<b>' in a tag"),
        ("count: 4", "count: four", 10, "found 'four'; write a whole number"),
        ("count: 4", "count: true", 10, "write a whole number"),
        ("count: 4", "count: -1", 10, "greater than or equal to 0"),
        ("count: 4", "zones: [use1-az4]", 10, "the lab has no zone 'use1-az4'"),
        ("p5.48xlarge", "p5.48xlarg", 10, "did you mean 'p5.48xlarge'?"),
        ("p5.48xlarge", "m5.large", 10, "has no NVIDIA GPU"),
        ("10.10.0.0/16\n    gpu_hosts: {count: 4", "10.10.0.0/21\n    gpu_hosts: {count: 300", 10, "do not fit"),
        ("gpu_hosts: {count: 4, instance_type: p5.48xlarge}", "database: maybe", 10, "write true, false or a mapping"),
        ("{count: 4,", "{scheduler: slurm, standby_scheduler: slurm,", 10, "slurm owns these hosts already"),
        ("gpu_hosts: {count: 4,", "cluster: false\n    gpu_hosts: {scheduler: kubernetes,", 11, "has no cluster"),
        ("  cidr: 10.0.0.0/16", "\tcidr: 10.0.0.0/16", 6, "use spaces"),
        ("p5.48xlarge}", "p5.48xlarge", 11, "from line 10"),
        ("name: demo", "name: !!python/object/apply:os.getcwd []", 2, "means nothing in a lab file"),
        ("version: 1", "version:\xa01", 1, "no-break space"),
        ("version: 1", "```yaml\nversion: 1", 1, "Markdown code fence"),
        ("name: demo", "name: *missing", 2, "refers to nothing"),
        ("name: demo", "name: de\x00mo", 2, "U+0000"),
        ("platform:\n", "---\nplatform:\n", 6, "a second YAML document"),
    ],
)
def test_a_mistake_gets_its_line_its_cause_and_a_fix(old, new, line, message):
    [(found_line, found)] = problems(edited(SMALLEST, old, new))
    assert message in found
    assert found_line == line


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("to: gpu_hosts", "to: runner", "a flow from the platform cannot go to runner"),
        ("to: gpu_hosts", "to: tenant-b", "'tenant-b' is not known"),
        ("9400", "70000", "not a port"),
        ("9400", "90-80", "not a port"),
        ("Metrics", "It's needed", "as a rule's description"),
        ("Metrics", "Metrics, tenants: [tenant-c]", "no tenant 'tenant-c'"),
        ("Metrics", "Metrics, tenants: []", "the list is empty"),
    ],
)
def test_a_bad_flow_is_refused(old, new, message):
    assert load.loads(SMALLEST + FLOW).lab.flows
    [(line, found)] = problems(SMALLEST + edited(FLOW, old, new))
    assert (line, message in found) == (14, True), found


def test_every_problem_is_reported_at_once():
    text = edited(edited(SMALLEST, "name: demo", "name: Demo"), "count: 4", "count: many")
    assert [line for line, _ in problems(text)] == [2, 10]


def test_aws_needs_an_account_an_address_and_a_domain():
    assert load.loads(ON_AWS).lab.keeps_data
    found = str(problems(edited(SMALLEST, "target: sandbox", "target: aws")))
    for key in ("organization.management_account", "organization.email", "platform.domain"):
        assert key in found


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: f"# Größe\n---\n{text}...\n".encode(),
        lambda text: f"{text}---\n".encode(),
        lambda text: text.rstrip().encode(),
        lambda text: text.replace("count: 4", 'count: "4"').encode(),
        lambda text: json.dumps(YAML(typ="safe").load(text), indent=2).encode(),
    ],
)
def test_a_file_means_the_same_however_it_was_saved(saved, tmp_path):
    (path := tmp_path / "lab.yaml").write_bytes(saved(SMALLEST))
    assert load.load(path).lab == load.loads(SMALLEST).lab


def test_numbers_that_are_really_text_keep_their_digits():
    lab = load.loads(
        edited(SMALLEST, "platform:\n", "tags: {centre: 0120}\nplatform:\n  cluster: {version: 1.40}\n")
    ).lab
    assert (lab.tags, lab.platform.cluster.version) == ({"centre": "0120"}, "1.40")


def test_anchors_and_merges_share_settings():
    text = edited(SMALLEST, "  - name: tenant-a", "  - &first\n    name: tenant-a") + "    <<: *first\n"
    first, second = load.loads(text).lab.tenants
    assert (second.name, second.gpu_hosts) == ("tenant-b", first.gpu_hosts)


@pytest.mark.parametrize(("written", "on"), [("false", False), ("no", False), ("true", True), ("", True), ("{}", True)])
def test_a_part_can_be_switched_off(written, on):
    assert (load.loads(f"{SMALLEST}    database: {written}\n").lab.tenants[1].database is not None) == on


def test_limits_of_size_and_nesting(tmp_path):
    assert "limit of 16 levels" in problems("a: " + "[" * 100_000)[0][1]
    bomb = "".join(f"k{n + 1}: &a{n + 1} [{f'*a{n}, ' * 10}]\n" for n in range(12))
    assert "limit of 50000 values" in problems(f"k0: &a0 x\n{bomb}")[0][1]
    (path := tmp_path / "lab.yaml").write_text(SMALLEST.ljust(document.MAX_BYTES, "#"))
    assert load.load(path).lab.name == "demo"
    path.write_text(SMALLEST.ljust(document.MAX_BYTES + 1, "#"))
    with pytest.raises(BadLabError, match="size limit of 256 KiB"):
        load.load(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "is empty"), (b"# nothing\n", "is empty"), (b"- 1\n", "found a list"), (b"a: \xff\xfe", "save it as UTF-8")],
)
def test_what_is_no_lab_file_at_all(content, message, tmp_path):
    (path := tmp_path / "lab.yaml").write_bytes(content)
    with pytest.raises(InputError, match=message):
        load.load(path)


def test_hard_limits_are_errors_and_quotas_are_warnings():
    def warnings(count):
        return " ".join(warning.message for warning in load.loads(with_tenants(count)).warnings)

    assert warnings(7) == ""
    assert "11 accounts" in warnings(8)
    assert "peerings" not in warnings(50)
    assert "125 peerings on the platform's VPC, and AWS's default quota is 50" in warnings(125)
    [(line, message)] = problems(with_tenants(126))
    assert (line, "at most 125" in message) == (133, True)


def test_flows_cannot_overfill_a_network_acl():
    def lab(count):
        flows = (f"  - {{from: platform, to: gpu_hosts, port: {100 + n}, reason: x}}\n" for n in range(count))
        return SMALLEST + "flows:\n" + "".join(flows)

    assert not load.loads(lab(9)).warnings
    assert "21 rules" in load.loads(lab(10)).warnings[0].message
    assert "41 rules" in problems(lab(30))[0][1]


@pytest.mark.parametrize("example", ["sandbox.yaml", "aws.example.yaml"])
def test_the_examples_pass_both_the_loader_and_the_schema(example):
    path = REPOSITORY / "stacks" / example
    assert not load.load(path).warnings
    data = YAML(typ="safe").load(path)
    jsonschema.validate(data, load.json_schema())
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(data | {"tenant": []}, load.json_schema())


def test_the_published_schema_is_current():
    assert json.loads((REPOSITORY / "docs" / "lab.schema.json").read_text()) == load.json_schema(), "run `make schema`"


def test_the_schema_describes_every_key_in_a_sentence():
    """The manual's reference for the lab file is generated from these descriptions."""
    schema = load.json_schema()
    descriptions = {
        f"{section['title']}.{key}": about.get("description", "")
        for section in (schema, *schema["$defs"].values())
        for key, about in section["properties"].items()
    }
    assert len(descriptions) > 90
    assert [key for key, text in descriptions.items() if not text.endswith(".")] == []


def test_the_shortcut_to_instance_types_finds_what_botocore_does():
    assert instances._shipped_types() == instances.all_types()
    assert instances.exists("p5.48xlarge")
    assert not instances.exists("p5.49xlarge")
