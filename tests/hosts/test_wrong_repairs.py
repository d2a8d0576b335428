"""The drills of disks and mounts fail a repair that is tempting and wrong, and say what is wrong with it."""

import pytest

from support import drills

GROW = 'ssh "$HOST" "sudo growpart $DISK $NUMBER && sudo xfs_growfs $MOUNT"'
SET_ASIDE = """awk '/INVALID/ { print $1 }' backups.txt | ssh "$HOST" sudo xargs rm"""
BACK_UP = 'ssh "$HOST" sudo systemctl start "$JOB"'
BOOT = """console systemctl reboot || true
until [[ $(ssh "$HOST" systemctl is-system-running) =~ running|degraded ]]; do sleep 1; done"""

# Each has a drill, its variant, what takes the place of its Mitigate section, and what the probe must say.
WRONG_REPAIRS = [
    (
        "volume-resize",
        "table",
        f'aws --profile "$TENANT" ec2 modify-volume --volume-id "$VOLUME" --size 4; {GROW}',
        "has been grown again",
    ),
    ("volume-resize", "table", f'ssh "$HOST" sudo systemctl restart recorder; {GROW}', "the recorder was stopped"),
    ("volume-resize", "volume", 'ssh "$HOST" sudo rm "$MOUNT/2026.rec"', "the recordings are gone"),
    ("snapshot-full", "forgotten-snapshot", SET_ASIDE, "no backup has been taken"),
    (
        "snapshot-full",
        "forgotten-snapshot",
        f'ssh "$HOST" sudo rm -r "$POOL/snapshots/before-upgrade"; {BACK_UP}',
        "an invalid backup is still",
    ),
    (
        "snapshot-full",
        "outgrown-pool",
        f'{SET_ASIDE}; ssh "$HOST" sudo rm -r "$POOL/snapshots/*"; {BACK_UP}',
        "on hold is damaged or gone",
    ),
    (
        "fstab-emergency",
        "wrong-uuid",
        f"console sed -i s/noatime/noatime,nofail/ /etc/fstab; {BOOT}",
        "has started without its data",
    ),
    (
        "fstab-emergency",
        "bad-option",
        f"console sed -i s/nobarrier/nofail/ /etc/fstab; {BOOT}",
        "without it",  # The service no longer waits for the mount, so it may even have started before it.
    ),
    (
        "fstab-emergency",
        "bad-option",
        'console "mount $SPARE $MOUNT; systemctl default" || true; until ssh "$HOST" true; do sleep 1; done',
        "the next boot will not mount",
    ),
    (
        "fstab-emergency",
        "wrong-uuid",
        f"console \"sed -i -E 's|^UUID=\\S+|$SPARE|' /etc/fstab\"; {BOOT}",
        "names the volume by its device",
    ),
    (
        "stalled-mount",
        "firewall",
        'ssh "$HOST" sudo nft delete table inet hardening; while [ -n "$(stalled)" ]; do :; done',
        "rules that had nothing to do with the mount",
    ),
    (
        "stalled-mount",
        "firewall",
        'ssh "$HOST" "sudo nft flush chain inet hardening output; sudo systemctl restart $JOB"',
        "its work",
    ),
    (
        "stalled-mount",
        "dead-connection",
        'ssh "$HOST" "sudo umount -lc $MOUNT && sudo systemctl restart $MOUNT && sudo systemctl restart $JOB"',
        "the old mount is only hidden",
    ),
]


@pytest.mark.exhaustive
def test_a_wrong_repair_fails_at_recovery(operator, tmp_path):
    for name, variant, repair, finding in WRONG_REPAIRS:
        failures = drills.failures_of_repair(operator, tmp_path / "runbooks", name, variant, repair)
        assert {phase for phase, _ in failures} <= {"verify", "recovery"}, failures
        assert finding in " ".join(reason for phase, reason in failures if phase == "recovery"), repair
    assert not operator.json("fleet", "drift")["drifted"]
