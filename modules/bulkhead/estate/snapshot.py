"""Read and write a snapshot, which is a folder of AWS's responses with one in each JSON file.

Bulkhead writes `accounts/ID/REGION/KEY.json` and a manifest. It also reads folders that people collect with the AWS CLI
or other tools, so a file is recognised by its top-level keys, and not by its name.
"""

import json
import re
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from bulkhead.errors import InputError
from bulkhead.estate import snapshot_triage
from bulkhead.estate.snapshot_triage import Bearing
from bulkhead.files import open_text, writing
from bulkhead.services.base.responses import GLOBAL, Coverage, Gap, Response, Responses, UnjudgedResource
from bulkhead.services.table import KEYS, NETWORK_KEYS

FORMAT_VERSION = 2
MAX_BYTES = 256 * 2**20
MAX_FILES = 100_000

_MANIFEST, _MANIFEST_FILE = "BulkheadSnapshot", "snapshot.json"
_REGION = re.compile(r"[a-z]{2,4}(-[a-z]+)+-\d+")
_MORE_PAGES = ("NextToken", "nextToken", "Marker", "NextMarker", "ContinuationToken", "IsTruncated")


def read(folder: Path) -> Responses:
    """Return the responses in a snapshot.

    Refuse a damaged file that may affect the network, and record others as gaps.
    """
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder; write one with `bulkhead snapshot`")
    paths, responses, gaps, unjudged, coverage = _json_files(folder), [], [], [], None
    for path in paths:
        if snapshot_triage.is_named_for_another_service(path):
            continue
        account, region = _account_and_region(path.absolute().parts[len(folder.absolute().parts) - 2 : -1])
        try:
            content = _load_json(path)
        except InputError as error:
            gaps += _gaps_from_damage(path, account, error)
            continue
        if not isinstance(content, dict) or not (_MANIFEST in content or KEYS.intersection(content)):
            is_an_answer = (
                snapshot_triage.says_there_is_none(content) and snapshot_triage.bearing(path) is not Bearing.NETWORK
            )
            if not is_an_answer and (flaw := snapshot_triage.flaw(path, content)):
                gaps += _gaps_from_damage(path, account, InputError(f"{path}: {flaw}"))
        elif _MANIFEST in content:
            more_gaps, more_unjudged, coverage = _from_manifest(path, content[_MANIFEST])
            gaps += more_gaps
            unjudged += more_unjudged
        else:
            keys = [
                key
                for key in sorted(KEYS & content.keys())
                if not snapshot_triage.is_from_another_call(key, content[key])
            ]
            for key in keys:
                if not isinstance(content[key], list) or not all(isinstance(item, dict) for item in content[key]):
                    raise InputError(f"{path}: {key} is not a list of objects, as AWS writes it; save the file again")
                responses.append(Response(key, content[key], account, region, str(path)))
            if keys and any(map(content.get, _MORE_PAGES)):
                reason = "it is one page of several; save it with no --max-items"
                gaps.append(Gap(account, str(path), reason, not NETWORK_KEYS.isdisjoint(keys)))
    found = Responses(responses, gaps)
    found.unjudged, found.coverage = unjudged, coverage
    return found


def _gaps_from_damage(path: Path, account: str, error: InputError) -> list[Gap]:
    """Return the gap that a damaged file leaves, or raise the error if the file may affect the network.

    The file of a call that the checker never reads leaves no gap.
    """
    bearing = snapshot_triage.bearing(path)
    if bearing is Bearing.NETWORK:
        raise error
    reason = str(error).removeprefix(str(path)).partition(": ")[2]
    return [Gap(account, str(path), reason, bears_on_the_network=False)] if bearing is Bearing.IAM_OR_DNS else []


def _json_files(folder: Path) -> list[Path]:
    found = []
    for path in _walk(folder, depth=8):
        found.append(path)
        if len(found) > MAX_FILES:
            raise InputError(f"{folder}: it has over {MAX_FILES} JSON files, the limit; is it a snapshot?")
    if not found:
        raise InputError(f"{folder}: it has no .json file; write a snapshot with `bulkhead snapshot`")
    return found


def _walk(folder: Path, depth: int) -> Iterator[Path]:
    if not depth:
        raise InputError(f"{folder}: folders nest past the limit of 8 here; is this a snapshot?")
    for path in sorted(folder.iterdir()):
        if not path.name.startswith((".", "__MACOSX")):
            if path.suffix.lower() == ".json":
                yield path
            elif path.is_dir():
                yield from _walk(path, depth - 1)


def _account_and_region(folders: tuple[str, ...]) -> tuple[str, str]:
    """Return the account and the region that the names of a file's folders give. Either may be empty."""
    accounts = (name for name in reversed(folders) if re.fullmatch(r"\d{12}", name))
    return next(accounts, ""), next(filter(_REGION.fullmatch, folders[-1:]), "")


def _load_json(path: Path) -> Any:
    try:
        if not path.is_file() or path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: this is not a plain file of at most {MAX_BYTES >> 20} MiB; split or remove it")
        with open_text(path) as stream:
            return json.load(stream)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; make it readable") from None
    except UnicodeError:
        raise InputError(f"{path}: the file is neither UTF-8 nor UTF-16 text; save it as UTF-8") from None
    except json.JSONDecodeError as error:
        cause = f"it is cut off, or is not JSON ({error.msg})"
        raise InputError(f"{path}:{error.lineno}: {cause}; save it again with --output json") from None
    except (RecursionError, ValueError):
        raise InputError(f"{path}: it has nesting or a number far past any of AWS's responses; remove it") from None


def _from_manifest(path: Path, manifest: Any) -> tuple[list[Gap], list[UnjudgedResource], Coverage | None]:
    """Return the manifest's gaps, with one for each of its files that has gone, and what it records of a plan."""
    try:
        if manifest["version"] > FORMAT_VERSION:
            raise InputError(f"{path}: a newer Bulkhead wrote this snapshot; upgrade bulkhead-lab")
        lost = [Path(name) for name in manifest["files"] if not (path.parent / name).exists()]
        gaps = [
            *(Gap(str(gap["account"]), str(gap["what"]), str(gap["reason"])) for gap in manifest["gaps"]),
            *(
                Gap(_account_and_region(file.parent.parts)[0], str(file), "the file is gone from the snapshot")
                for file in lost
            ),
        ]
        if not (plan := manifest.get("plan")):
            return gaps, [], None
        return gaps, [UnjudgedResource(**fields) for fields in plan["unjudged"]], Coverage(**plan["coverage"])
    except (KeyError, TypeError):
        raise InputError(f"{path}: the snapshot's manifest is damaged; write the snapshot again") from None


def is_replaceable(folder: Path) -> bool:
    """Return whether the folder holds a snapshot that Bulkhead wrote, and nothing else."""
    try:
        own = {_MANIFEST_FILE, *_load_json(folder / _MANIFEST_FILE)[_MANIFEST]["files"]}
    except (InputError, KeyError, TypeError):
        return False
    return all(path.is_dir() or path.relative_to(folder).as_posix() in own for path in folder.rglob("*"))


def write(folder: Path, responses: Responses) -> int:
    """Replace the folder with a snapshot of the responses, all at once, and return the number of files written."""
    folder = folder.resolve()
    files: dict[str, dict[str, list[object]]] = {}
    for response in responses.all:  # The organisation's facts share a file with those of the account that reads it.
        path = f"accounts/{response.account}/{response.region or GLOBAL}/{response.key}.json"
        files.setdefault(path, {response.key: []})[response.key] += response.items
    gaps = [{"account": gap.account, "what": gap.what, "reason": gap.reason} for gap in responses.gaps]
    manifest: dict[str, Any] = {"version": FORMAT_VERSION, "files": sorted(files), "gaps": gaps}
    if responses.coverage:
        manifest["plan"] = {"coverage": asdict(responses.coverage), "unjudged": list(map(asdict, responses.unjudged))}
    folder.parent.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(dir=folder.parent, prefix=f".{folder.name}."))
    try:
        for name, content in (*files.items(), (_MANIFEST_FILE, {_MANIFEST: manifest})):
            with writing(folder / name, overriding=True):
                (draft / "new" / name).parent.mkdir(parents=True, exist_ok=True)
                (draft / "new" / name).write_text(json.dumps(content, indent=1, default=str) + "\n")
        if folder.exists() and any(folder.iterdir()):
            folder.rename(draft / "old")
        (draft / "new").replace(folder)
    finally:
        if (draft / "old").exists() and not folder.exists():
            (draft / "old").rename(folder)
        shutil.rmtree(draft)
    return len(files) + 1
