"""Compare `bulkhead can` with @cloud-copilot/iam-simulate, for agreement and for speed. It needs Node.js.

The peer is under the AGPL. It is installed in a temporary folder and run as a program of its own.
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from iam_requests import KEYS, Json, generate

PEER = "@cloud-copilot/iam-simulate@0.1.173"
REQUESTS, ROUNDS, TARGET = 10_000, 3, 3


def variables_filled_in(request: Json) -> Json:
    """Return the request with its policy variable replaced by its value."""
    team = request["context"].get("aws:PrincipalTag/team", "matches-nothing")
    filled: Json = json.loads(json.dumps(request).replace("${aws:PrincipalTag/team}", team))
    return filled


def without_moot_conditions(request: Json) -> Json:
    """Return the request without its ForAnyValue IfExists conditions, which are true when their key is missing."""

    def pruned(part: Json) -> Json:
        return {key: value for key, value in part.items() if not re.fullmatch("ForAnyValue:.*IfExists", key)}

    rewritten: Json = json.loads(json.dumps(request), object_hook=pruned)
    return request if "aws:CalledVia" in request["context"] else rewritten


def trusting_nobody(request: Json) -> Json:
    """Return the request with a trust policy that names a stranger, if it assumes a role that has none."""
    trust = {"Effect": "Allow", "Principal": {"AWS": "999999999999"}, "Action": "sts:AssumeRole"}
    return {"resource_policy": {"Statement": [trust]}} | request if request["action"] == "sts:AssumeRole" else request


def without_session_policy(request: Json) -> Json:
    return {key: value for key, value in request.items() if key != "session_policy"}


# Where the two differ, each of these rewrites the request into one that AWS's documentation says is the same.
# A difference is explained if our decision stands under the rewrite and the peer then comes round to it.
REWRITES: dict[str, Callable[[Json], Json]] = {
    "a policy variable in a resource": variables_filled_in,
    "ForAnyValue with IfExists": without_moot_conditions,
    "a role with no trust policy": trusting_nobody,
    "a session policy beside a direct grant": without_session_policy,
}


class Programs:
    """Bulkhead and its peer, which is installed in `folder`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        shutil.copy(Path(__file__).with_name("can_peer.mjs"), folder)
        subprocess.run(["npm", "install", "--silent", "--prefix", folder, PEER], check=True)

    def decide(self, requests: list[Json]) -> tuple[list[tuple[str, str]], float, float]:
        """Return both decisions for each request, and the seconds that each program took from its start to its end."""
        (path := self._folder / "requests.jsonl").write_text("\n".join(map(json.dumps, requests)))
        # The peer takes a key that is not given for absent. Bulkhead has to be told so, as it fills in what AWS sets.
        stated = (request | {"context": dict.fromkeys(KEYS) | request["context"]} for request in requests)
        (own_path := self._folder / "stated.jsonl").write_text("\n".join(map(json.dumps, stated)))
        ours, our_seconds = self._timed(sys.executable, "-m", "bulkhead", "can", "--json", "--requests", own_path)
        theirs, their_seconds = self._timed("node", "can_peer.mjs", path)
        decisions = (result["decision"] for result in json.loads(ours)["results"])
        return list(zip(decisions, theirs.splitlines(), strict=True)), our_seconds, their_seconds

    def _timed(self, *command: str | Path) -> tuple[str, float]:
        started = time.perf_counter()
        output = subprocess.run(command, cwd=self._folder, stdout=subprocess.PIPE, text=True, check=True).stdout
        return output, time.perf_counter() - started


def main() -> int:
    requests = list(generate(REQUESTS))
    with tempfile.TemporaryDirectory() as folder:
        programs = Programs(Path(folder))
        rounds = [programs.decide(requests) for _ in range(ROUNDS)]
        pairs = rounds[0][0]
        left = [(request, ours) for request, (ours, theirs) in zip(requests, pairs, strict=True) if ours != theirs]
        print(f"{REQUESTS - len(left)} of {REQUESTS} agree. Ours: {dict(Counter(ours for ours, _ in pairs))}")
        for cause, rewrite in REWRITES.items():
            rewritten = [(rewrite(request), ours) for request, ours in left]
            again = programs.decide([request for request, _ in rewritten])[0] if left else []
            rest = [entry for entry, pair in zip(rewritten, again, strict=True) if pair != (entry[1], entry[1])]
            print(f"  {len(left) - len(rest)} differ over {cause}")
            left = rest
    for request, ours in left:
        print(f"  unexplained, ours is {ours}: {json.dumps(request)}")
    our_seconds, their_seconds = min(result[1] for result in rounds), min(result[2] for result in rounds)
    ratio = their_seconds / our_seconds
    print(
        f"bulkhead {our_seconds:.2f} s, peer {their_seconds:.2f} s: {ratio:.1f} times its rate; the target is {TARGET}"
    )
    return int(bool(left) or ratio < TARGET)


if __name__ == "__main__":
    sys.exit(main())
