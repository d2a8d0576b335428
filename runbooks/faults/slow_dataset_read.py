"""One host reads from S3 through a throttling proxy, or asks a dead resolver first."""

from pathlib import Path
from typing import TYPE_CHECKING

from bulkhead.runbook import Fault, Stage

if TYPE_CHECKING:
    from bulkhead.spec.model import Tenant

_KEY, _BYTES = "datasets/shard-0000.tar", 1_000_000
_SLOW_SECONDS = 4  # Either fault makes a read take at least 5 seconds.
_SETTINGS = {
    "proxy": ("/etc/environment", "https_proxy=http://127.0.0.1:3128"),
    "resolver": ("/etc/resolv.conf", "nameserver 127.0.0.2"),
}


class SlowDatasetRead(Fault):
    needs = ("hosts",)
    variants = tuple(_SETTINGS)
    hints = (
        "Read the same object from a healthy host. Is it S3, or $HOST?",
        "`curl --write-out` times each phase: the name, the connection, TLS, the first byte and the last.",
        "Compare the two hosts' /etc/resolv.conf, and their proxy variables.",
    )

    def suits(self, tenant: "Tenant") -> bool:
        return tenant.gpu_hosts.count > 1

    def prepare(self, stage: Stage) -> None:
        bucket = stage.outputs()["data_bucket"]
        stage.aws().one("s3 put_object", Bucket=bucket, Key=_KEY, Body=stage.random.randbytes(_BYTES))
        stage.alert["OBJECT"] = f"s3://{bucket}/{_KEY}"
        link = stage.run("ssh", stage.host.name, f"aws s3 presign {stage.alert['OBJECT']} --expires-in 43200")
        stage.memory["link"] = stage.secret(link.stdout.strip())

    def inject(self, stage: Stage) -> None:
        program = Path(__file__).with_name("throttle.py").read_text()
        stage.run("ssh", stage.host.name, "sudo install /dev/stdin /run/netd", given=program)
        path, line = _SETTINGS[stage.variant]
        start = f"systemd-run --unit=netd python3 /run/netd {stage.variant}"
        wait = "until ss -Hlntup | grep -q '127.0.0.[12]:\\(3128\\|53\\) '; do sleep 0.1; done"
        prepend = f'touch {path}; echo "$(echo {line}; cat {path})" > {path}'
        stage.on(stage.host, f"{start}; {wait}; {prepend}", timeout=60)

    def symptom(self, stage: Stage) -> str | None:
        read = "curl --config - --silent --fail --output /dev/null --write-out %{time_total}"
        for _ in range(2):  # A busy machine can make any one read slow.
            result = stage.run("ssh", stage.host.name, read, given=f'url = "{stage.memory["link"]}"', check=False)
            if not result.returncode and float(result.stdout) < _SLOW_SECONDS:
                return None
        if result.returncode:
            return f"{stage.host.name} cannot read the object"
        return f"{stage.host.name} takes {float(result.stdout):.0f} s to read 1 MB"

    def clean_up(self, stage: Stage) -> None:
        path, line = _SETTINGS[stage.variant]
        remove = f"touch {path}; sed -i '\\|{line}|d' {path}; rm -f {path}.before /run/netd"
        stage.on(stage.host, f"systemctl stop netd || true; {remove}")
