"""The small scripts that start the guest programs."""

GUEST_FOLDER = "usr/lib/sandbox-gpu"


def launcher(target: str, *arguments: str) -> str:
    """Return a script that calls `module.function` of the guest package, with these arguments before the user's.

    Installed packages keep their scripts when the guest package is updated, so a target's name must not change.
    """
    module, _, function = target.partition(".")
    return (
        "#!/usr/bin/python3 -IS\n"
        "import gc, os, sys\n"
        "gc.disable()\n"
        f"sys.path.insert(0, os.environ.get('SANDBOX_GPU_ROOT', '') + '/{GUEST_FOLDER}')\n"
        f"from sandbox_gpu import launch, {module}\n"
        f"sys.exit(launch.run({module}.{function}, {list(arguments)} + sys.argv[1:]))\n"
    )
