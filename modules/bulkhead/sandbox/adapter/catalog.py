"""The provider's schemas by Pulumi token, cached on disk.

Asking the provider for its schema costs seconds and 250 MB, and importing one SDK module up to two seconds more. So
each module's schemas are built once on a machine, by whichever adapter needs them first.
"""

import hashlib
import io
import pickle
import threading
import zipfile
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock

from bulkhead import folders
from bulkhead.files import write_atomically
from bulkhead.foreign import terraform_names
from bulkhead.sandbox.adapter import naming, shapes
from bulkhead.sandbox.adapter.launch import ProviderError, ProviderProcess
from bulkhead.sandbox.adapter.shapes import Schema
from bulkhead.sandbox.adapter.terraform import Terraform

_FORMAT_VERSION = 2


class Catalog:
    """The schemas that one adapter has needed so far. Each is unpickled alone, as a module can have hundreds."""

    def __init__(self, terraform: Terraform) -> None:
        self._terraform, self._lock = terraform, threading.Lock()
        self._modules: dict[str, dict[str, bytes]] = {}
        self._schemas: dict[str, Schema] = {}
        sources = (naming.__file__, shapes.__file__, terraform_names.TABLE)
        recipe = hashlib.sha256(b"".join(Path(str(source)).read_bytes() for source in sources))
        key = f"{terraform.program.name}-{version('pulumi-aws')}-{_FORMAT_VERSION}-{recipe.hexdigest()[:12]}"
        self._folder = folders.cache() / "schemas" / key

    def schema(self, token: str) -> Schema:
        """Return the schema of a resource, a function or the provider itself."""
        with self._lock:
            if token not in self._schemas:
                if (module := naming.module_of(token)) not in self._modules:
                    self._modules[module] = self._load(module)
                if not (pickled := self._modules[module].get(token.rpartition(":")[2])):
                    raise ProviderError(
                        f"the sandbox's adapter knows no Terraform type for {token}; use `up --official-plugin`"
                    )
                self._schemas[token] = pickle.loads(pickled)
            return self._schemas[token]

    def _load(self, module: str) -> dict[str, bytes]:
        path = self._folder / f"{module}.pickle"
        if not path.exists():
            self._folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self._folder / "lock"):
                if not path.exists():
                    built = {name: pickle.dumps(schema) for name, schema in self._build(module).items()}
                    write_atomically(path, pickle.dumps(built))
        pickled: dict[str, bytes] = pickle.loads(path.read_bytes())
        return pickled

    def _build(self, module: str) -> dict[str, Schema]:
        with zipfile.ZipFile(self._raw_schemas()) as raw:

            def schema(folder: str, type_name: str, cls: type) -> Schema:
                message = self._terraform.message("Schema").FromString(raw.read(f"{folder}/{type_name}"))
                return Schema(type_name, message.version, naming.block_shape(message.block, cls))

            known: dict[str, list[str]] = {}
            for folder, _, type_name in (entry.partition("/") for entry in raw.namelist()):
                known.setdefault(folder, []).append(type_name)
            schemas = {"aws": schema("provider", "aws", naming.provider_class())} if module == "index" else {}
            for name, is_function, cls in naming.sdk_classes(module):
                folder = "data" if is_function else "resource"
                if found := naming.terraform_name(module, name, known[folder]):
                    schemas[name] = schema(folder, found, cls)
            return schemas

    def _raw_schemas(self) -> Path:
        """Return an archive of the provider's schema messages, one for each type."""
        path = self._folder / "terraform.zip"
        if not path.exists():
            with Terraform(ProviderProcess(self._terraform.program)) as spare:  # Its memory is freed when it ends.
                everything = spare.call("GetSchema")
            content = io.BytesIO()
            with zipfile.ZipFile(content, "w") as raw:
                raw.writestr("provider/aws", everything.provider.SerializeToString())
                for folder, found in (
                    ("resource", everything.resource_schemas),
                    ("data", everything.data_source_schemas),
                ):
                    for type_name, schema in found.items():
                        raw.writestr(f"{folder}/{type_name}", schema.SerializeToString())
            write_atomically(path, content.getvalue())
        return path
