"""Show runbooks in the terminal."""

from bulkhead.app.runbooks import Runbook, RunbookListing, RunbookSummary
from bulkhead.report import terminal


def show_listing(listing: RunbookListing) -> None:
    rows = (
        [runbook.name, terminal.printable(runbook.title), _needs(runbook), str(len(runbook.variants))]
        for runbook in listing.runbooks
    )
    terminal.table(["Runbook", "For", "Its drill needs", "Variants"], rows, numbers_from=3)


def show_runbook(runbook: Runbook) -> None:
    """Render a page on a terminal, and print its Markdown anywhere else."""
    text = "\n".join(terminal.printable(line.expandtabs(4)) for line in runbook.text.split("\n"))
    if terminal.out.is_terminal:
        from rich.markdown import Markdown  # It imports Pygments, which nothing else needs.

        terminal.out.print(Markdown(text, code_theme="ansi_dark"), width=min(terminal.out.width, 120))
    else:
        print(text, end="")


def _needs(runbook: RunbookSummary) -> str:
    """Describe a drill's needs. Every drill needs the cloud, so that is named only if it is the only need."""
    if not runbook.needs:
        return "(no drill)"
    return ", ".join(runbook.needs[1:] or runbook.needs) + (" (root)" if runbook.root else "")
