"""The override files that point a project at the sandbox, and keep its provisioners from running."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bulkhead.sandbox import credentials
from bulkhead.sandbox.opentofu.project import code_files

Block = dict[str, Any]

CALLER_PREFIX = "bulkhead_caller_"
"""Each provider of the root module gets a data source of this name, which tells its account."""

# With these unset, the provider takes the sandbox's own from the environment.
_OWN_SETTINGS = (
    "access_key",
    "custom_ca_bundle",
    "ec2_metadata_service_endpoint",
    "http_proxy",
    "https_proxy",
    "max_retries",
    "no_proxy",
    "profile",
    "secret_key",
    "shared_config_files",
    "shared_credentials_files",
    "skip_requesting_account_id",
    "token",
    "use_dualstack_endpoint",
    "use_fips_endpoint",
)
# An override's provisioners replace all of a resource's own, and nothing is destroyed here.
_NEVER_RUNS = {"provisioner": {"local-exec": {"when": "destroy", "command": "true"}}}


def keep_state_here(root: Path) -> None:
    """Replace the project's backend or cloud block with a local state."""
    _write_override(root, {"terraform": {"backend": {"local": {}}}})


def point_at_sandbox(root: Path, configuration: Block, secret_key: str) -> list[str]:
    """Override each provider and provisioner. Return the keys of the providers that were given a data source."""
    manifest = root / ".terraform" / "modules" / "modules.json"
    listed = json.loads(manifest.read_bytes())["Modules"] if manifest.exists() else []
    folders = {"": root} | {module["Key"]: root / module["Dir"] for module in listed}
    providers: dict[Path, dict[str, Block]] = defaultdict(dict)
    callers: dict[Path, Block] = defaultdict(dict)
    asked: list[str] = []
    for key, provider in configuration.get("provider_config", {}).items():
        if not provider.get("full_name", "").endswith("/aws"):
            continue
        given = provider.get("expressions", {})
        folder = folders[".".join(provider.get("module_address", "").split(".")[1::2])].resolve()
        name = ".".join(filter(None, (provider["name"], provider.get("alias"))))
        if given:
            providers[folder][name] = {provider["name"]: _provider_override(provider, secret_key)}
        if "module_address" not in provider and '"each.' not in json.dumps(given):
            callers[folder][f"{CALLER_PREFIX}{len(asked)}"] = {"provider": name}
            asked.append(key)
    for folder, blocks in providers.items():
        _write_override(folder, {"provider": list(blocks.values())})
    for folder, blocks in callers.items():
        (folder / "bulkhead_callers.tf.json").write_text(json.dumps({"data": {"aws_caller_identity": blocks}}))
    provisioned: dict[Path, dict[str, Block]] = defaultdict(lambda: defaultdict(dict))
    for module, resource in _resources(configuration["root_module"], ()):
        if resource.get("provisioners"):
            provisioned[folders[module].resolve()][resource["type"]][resource["name"]] = _NEVER_RUNS
    for folder, blocks in provisioned.items():
        _write_override(folder, {"resource": blocks})
    return asked


def _provider_override(provider: Block, secret_key: str) -> Block:
    given = provider["expressions"]
    override: Block = {name: None for name in _OWN_SETTINGS if name in given} | {"endpoints": [{}]}
    if "alias" in provider:
        override["alias"] = provider["alias"]
    allowed = given.get("allowed_account_ids", {})
    accounts = allowed.get("constant_value") or [f"${{flatten([{name}])[0]}}" for name in allowed.get("references", ())]
    if accounts and not given.get("assume_role"):  # The provider itself refuses an account that is not allowed.
        override |= {"access_key": credentials.access_key(accounts[0]), "secret_key": secret_key}
    return override


def _resources(module: Block, path: tuple[str, ...]) -> Iterator[tuple[str, Block]]:
    yield from ((".".join(path), resource) for resource in module.get("resources", ()))
    for name, call in module.get("module_calls", {}).items():
        yield from _resources(call.get("module", {}), (*path, name))


def _write_override(folder: Path, content: Block) -> None:
    """Write an override file that wins over all others, as OpenTofu applies them in the order of their names."""
    last = max(path.name for path in code_files(folder))
    (folder / f"{last}_override.tf.json").write_text(json.dumps(content))
