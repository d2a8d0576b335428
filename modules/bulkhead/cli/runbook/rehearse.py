"""The command `bulkhead rehearse`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from bulkhead import app, report
from bulkhead.cli import options
from bulkhead.cli.runbook.pages import Runbooks
from bulkhead.errors import InputError

T = TypeVar("T")


def _practice_option(name: str, help_text: str) -> Any:
    return typer.Option(name, help=help_text, rich_help_panel="Practice")


def _fault_option(name: str, help_text: str, metavar: str = "NAME", **more: Any) -> Any:
    return typer.Option(name, help=help_text, metavar=metavar, rich_help_panel="The fault", **more)


def rehearse(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME]...", help="The drills, as `bulkhead runbook list` names them.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Run every drill.")] = False,
    cloud_only: Annotated[
        bool, typer.Option("--cloud-only", help="Leave out the drills that need more than the sandbox's cloud.")
    ] = False,
    skip_mitigate: Annotated[
        bool, typer.Option("--skip-mitigate", help="Leave out each page's Mitigate section, to see the drill fail.")
    ] = False,
    out: Annotated[
        Path | None, typer.Option("--out", metavar="DIR", help="Write the timeline and the JUnit XML to this folder.")
    ] = None,
    practice: Annotated[bool, _practice_option("--practice", "Inject a fault, and show only its alert.")] = False,
    hint: Annotated[bool, _practice_option("--hint", "Get one more hint.")] = False,
    check: Annotated[bool, _practice_option("--check", "Have your repair graded.")] = False,
    abandon: Annotated[bool, _practice_option("--abandon", "Give up, and restore the sandbox.")] = False,
    seed: Annotated[
        int | None,
        _fault_option(
            "--seed", "Choose the variant, tenant and host. Default: 0, or random in a practice.", "N", min=0
        ),
    ] = None,
    variant: Annotated[str | None, _fault_option("--variant", "Use this variant, or with `all` each in turn.")] = None,
    tenant: Annotated[str | None, _fault_option("--tenant", "Inject the fault into this tenant.")] = None,
    host: Annotated[str | None, _fault_option("--host", "Inject the fault into this host.")] = None,
    after_kill: Annotated[str | None, typer.Option(hidden=True)] = None,
    runbooks: Runbooks = None,
    lab: options.Lab = None,
    yes: options.Yes = False,
    as_json: options.Json = False,
) -> None:
    """Break the sandbox, and have a runbook's own commands repair it. Or repair it yourself, with --practice."""
    continuing = {"--hint": hint, "--check": check, "--abandon": abandon or after_kill}
    is_choosing = everything or cloud_only or skip_mitigate or seed is not None or variant or tenant or host
    if flags := [flag for flag, given in continuing.items() if given]:
        if len(flags) > 1 or is_choosing:
            raise InputError(f"{flags[0]} continues the practice that is under way; give it alone")
    elif practice and (everything or skip_mitigate or variant == "all"):
        raise InputError("--practice is for one fault; leave out --all, --variant all and --skip-mitigate")
    elif not practice and bool(names) == everything:
        raise InputError("name a drill or give --all; `bulkhead runbook list` shows them")

    def render(result: T, show: Callable[[T], None]) -> T:
        (report.results.print_result if as_json else show)(result)
        return result

    context = options.open_lab(lab)
    drills = app.drills.DrillsApi(context)
    if after_kill:
        app.drills.DrillRunner(context).undo_after_kill(after_kill)
    elif hint:
        render(drills.hint(), report.drills.show_hints)
    elif abandon:
        render(drills.abandon(), report.drills.show_abandoned)
    elif check:
        raise typer.Exit(0 if render(drills.check(out=out), report.drills.show_grade).ok else 1)
    elif practice:
        begun = drills.practice(
            names or (),
            cloud_only=cloud_only,
            seed=seed,
            variant=variant,
            tenant=tenant,
            host=host,
            runbooks=runbooks,
            yes=yes,
        )
        render(begun, lambda result: report.drills.show_practice(result, context.suggested_command("rehearse")))
    else:
        rehearsal = drills.rehearse(
            names or None,
            cloud_only=cloud_only,
            skip_mitigate=skip_mitigate,
            seed=seed or 0,
            variant=variant,
            tenant=tenant,
            host=host,
            runbooks=runbooks,
            out=out,
            observer=report.drills.TerminalDrillObserver(),
            yes=yes,
        )
        raise typer.Exit(0 if render(rehearsal, report.drills.show_rehearsal).ok else 1)
