"""How NVIDIA's device plugin would behave, given the settings of its pod."""

from __future__ import annotations

from dataclasses import dataclass

from kubernetes import client

_NAME = "nvidia-device-plugin"
_IGNORED_BY_DEFAULT = frozenset({13, 31, 43, 45, 68, 109})  # internal/rm/health.go in NVIDIA/k8s-device-plugin


@dataclass(frozen=True)
class DevicePlugin:
    """The settings of a node's device plugin that decide which GPUs it offers."""

    ignored_xids: frozenset[int] = _IGNORED_BY_DEFAULT
    """Any other Xid makes the plugin withdraw the GPU."""
    privileged: bool = True
    """Only a privileged plugin can read MIG slices. Any other exits on a host that has them."""

    @classmethod
    def of_pod(cls, pod: client.V1Pod) -> DevicePlugin | None:
        """Read the settings from the plugin's pod. Return None for any other pod."""
        labels = pod.metadata.labels or {}
        if (pod.metadata.namespace, labels.get("app.kubernetes.io/name")) != ("kube-system", _NAME):
            return None
        container = pod.spec.containers[0]
        settings = {variable.name: variable.value or "" for variable in container.env or ()}

        def xids(variable: str) -> set[int]:
            return {int(code) for code in settings.get(variable, "").split(",") if code.strip().isdecimal()}

        ignored = (_IGNORED_BY_DEFAULT | xids("DP_DISABLE_HEALTHCHECKS")) - xids("DP_ENABLE_HEALTHCHECKS")
        return cls(ignored, bool(container.security_context and container.security_context.privileged))
