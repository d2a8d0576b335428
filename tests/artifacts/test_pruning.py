"""What a plan to prune keeps, over random repositories."""

from datetime import UTC, datetime, timedelta

from hypothesis import given
from hypothesis import strategies as st

from bulkhead.artifacts import pruning
from bulkhead.artifacts.repository import StoredManifest
from bulkhead.artifacts.versions import MANIFEST, Variant, Version, canonical_json, digest_of
from support.artifacts import COMMIT

START = datetime(2030, 1, 1, tzinfo=UTC)


@given(st.lists(st.sets(st.integers(0, 5), min_size=1), max_size=6), st.integers(0, 4), st.integers(0, 7))
def test_all_that_a_kept_version_needs_stays_and_all_else_goes_parents_first(contents, keep, young_from):
    """Version N is pushed on day N. Versions share images, and each image and version has a signature."""
    entries, needs = {}, []

    def push(manifest, day, *tags):
        return entries.setdefault(
            digest_of(manifest), StoredManifest(digest_of(manifest), tags, START + timedelta(day), manifest)
        ).digest

    def signed(manifest, day, *tags):
        return {(subject := push(manifest, day, *tags)), push(canonical_json({"subject": {"digest": subject}}), day)}

    for day, images in enumerate(contents):
        needs.append(set())
        variants = {}
        for number in images:
            platform = push(canonical_json({"layers": [{"digest": f"layer-{number}", "size": 1}]}), day)
            index = canonical_json({"manifests": [{"digest": platform}]})
            needs[day] |= {platform, *signed(index, day)}
            variants[f"v{number}"] = Variant(f"v{number}", digest_of(index), MANIFEST, 1)
        needs[day] |= signed(Version("runtime", str(day), COMMIT, variants).index, day, str(day))
    by_hand = signed(b"{}", -1, "latest")

    plan = pruning.plan(entries, keep=keep, before=START + timedelta(young_from))
    kept = [day for day in range(len(contents)) if day >= min(young_from, len(contents) - keep)]
    assert entries.keys() - plan.digests == by_hand.union(*(needs[day] for day in kept))
    assert plan.versions == [str(day) for day in range(len(contents)) if day not in kept]
    assert plan.bytes == len(set().union(*contents).difference(*(contents[day] for day in kept)))
    for digests in plan.rounds:
        assert not {child for entry in entries.values() for child in entry.children} & set(digests)
        entries = {digest: entry for digest, entry in entries.items() if digest not in digests}
