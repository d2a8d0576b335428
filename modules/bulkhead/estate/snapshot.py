"""A folder of AWS's responses, one to a JSON file."""

import json
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bulkhead.errors import InputError
from bulkhead.estate import unrelated
from bulkhead.estate.model import Gap
from bulkhead.estate.responses import GLOBAL, KEYS, Response, Responses, bears_on_the_network
from bulkhead.estate.unrelated import Bearing
from bulkhead.files import open_text, writing

FORMAT_VERSION = 1
MAX_BYTES = 256 * 2**20
MAX_FILES = 100_000

_MANIFEST, _MANIFEST_FILE = "BulkheadSnapshot", "snapshot.json"
_REGION = re.compile(r"[a-z]{2,4}(-[a-z]+)+-\d+")
_MORE_PAGES = ("NextToken", "nextToken", "Marker", "NextMarker", "ContinuationToken", "IsTruncated")


def read(folder: Path) -> Responses:
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder; write one with `bulkhead snapshot`")
    paths, responses, gaps = _files(folder), [], []
    for path in paths:
        if unrelated.is_named_for_another_service(path):
            continue
        account, region = _place(path.absolute().parts[len(folder.absolute().parts) - 2 : -1])
        try:
            content = _load(path)
        except InputError as error:
            gaps += _gaps_from_damage(path, account, error)
            continue
        if not isinstance(content, dict) or not (_MANIFEST in content or KEYS.intersection(content)):
            is_an_answer = unrelated.says_there_is_none(content) and unrelated.bearing(path) is not Bearing.NETWORK
            if not is_an_answer and (flaw := unrelated.flaw(path, content)):
                gaps += _gaps_from_damage(path, account, InputError(f"{path}: {flaw}"))
        elif _MANIFEST in content:
            gaps += _manifest_gaps(path, content[_MANIFEST])
        else:
            keys = [key for key in sorted(KEYS & content.keys()) if not unrelated.is_of_another_call(key, content[key])]
            for key in keys:
                if not isinstance(content[key], list) or not all(isinstance(each, dict) for each in content[key]):
                    raise InputError(f"{path}: {key} is not a list of objects, as AWS writes it; save the file again")
                responses.append(Response(key, content[key], account, region, str(path)))
            if keys and any(map(content.get, _MORE_PAGES)):
                reason = "it is one page of several; save it with no --max-items"
                gaps.append(Gap(account, str(path), reason, any(map(bears_on_the_network, keys))))
    return Responses(responses, gaps)


def _gaps_from_damage(path: Path, account: str, error: InputError) -> list[Gap]:
    """Raise the error if the file may bear on the network. That of a call that is never read leaves no gap."""
    bearing = unrelated.bearing(path)
    if bearing is Bearing.NETWORK:
        raise error
    reason = str(error).removeprefix(str(path)).partition(": ")[2]
    return [Gap(account, str(path), reason, bears_on_the_network=False)] if bearing is Bearing.IAM_OR_DNS else []


def _files(folder: Path) -> list[Path]:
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


def _place(folders: tuple[str, ...]) -> tuple[str, str]:
    accounts = (name for name in reversed(folders) if re.fullmatch(r"\d{12}", name))
    return next(accounts, ""), next(filter(_REGION.fullmatch, folders[-1:]), "")


def _load(path: Path) -> Any:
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


def _manifest_gaps(path: Path, manifest: Any) -> list[Gap]:
    try:
        if manifest["version"] > FORMAT_VERSION:
            raise InputError(f"{path}: a newer Bulkhead wrote this snapshot; upgrade bulkhead-lab")
        lost = [Path(name) for name in manifest["files"] if not (path.parent / name).exists()]
        return [
            *(Gap(str(each["account"]), str(each["what"]), str(each["reason"])) for each in manifest["gaps"]),
            *(Gap(_place(each.parent.parts)[0], str(each), "the file is gone from the snapshot") for each in lost),
        ]
    except (KeyError, TypeError):
        raise InputError(f"{path}: the snapshot's manifest is damaged; write the snapshot again") from None


def is_replaceable(folder: Path) -> bool:
    """Whether the folder holds a snapshot of Bulkhead's, and nothing else."""
    try:
        own = {_MANIFEST_FILE, *_load(folder / _MANIFEST_FILE)[_MANIFEST]["files"]}
    except (InputError, KeyError, TypeError):
        return False
    return all(path.is_dir() or path.relative_to(folder).as_posix() in own for path in folder.rglob("*"))


def write(folder: Path, responses: Responses) -> int:
    """Put a whole snapshot in the folder's place, and count its files."""
    folder = folder.resolve()
    files = {f"accounts/{it.account}/{it.region or GLOBAL}/{it.key}.json": {it.key: it.items} for it in responses.all}
    gaps = [{"account": gap.account, "what": gap.what, "reason": gap.reason} for gap in responses.gaps]
    manifest = {"version": FORMAT_VERSION, "files": sorted(files), "gaps": gaps}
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
