from bulkhead.cli import options


def status(lab: options.Lab = None, as_json: options.Json = False) -> None:
    """Show whether the sandbox is running, and which stacks are deployed."""
    lab_file = options.read_lab(lab)

    from bulkhead.cli.target import Target, mention_others
    from bulkhead.deploy import order
    from bulkhead.report import terminal
    from bulkhead.sandbox import shell

    target = Target(lab_file)
    sandbox, name = target.sandbox, target.lab.name
    state = endpoint = pid = None
    headline = f"{name} deploys to AWS in {target.lab.region}."
    if sandbox and (process := sandbox.process()):
        state, endpoint, pid = "running", shell.endpoint(sandbox.folder.record()), process.pid
        headline = f"The sandbox of {name} is running at {endpoint} (process {pid})."
    elif sandbox and sandbox.folder.exists():
        state, headline = "stopped", f"The sandbox of {name} is stopped; `bulkhead env` or `up` starts it as it was."
    elif sandbox:
        state, headline = "absent", f"{name} has no sandbox; deploy one with `bulkhead up`."
        mention_others(sandbox)

    deployed = {} if state == "absent" else target.engine().deployed()
    stacks = [
        {"name": stack, "resources": found.resources if found else 0, "updated": found.updated if found else None}
        for stack in dict.fromkeys([*order.stacks(target.lab), *deployed])
        for found in [deployed.get(stack)]
    ]
    if as_json:
        fields = {"lab": name, "target": target.lab.target, "sandbox": state, "endpoint": endpoint, "pid": pid}
        terminal.document({**fields, "folder": str(target.project.home), "stacks": stacks})
        return
    terminal.say(headline)
    if deployed:
        rows = ([str(each["name"]), str(each["updated"] or "-"), str(each["resources"])] for each in stacks)
        terminal.table(["Stack", "Updated", "Resources"], rows, numbers_from=2)
