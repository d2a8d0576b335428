"""The commands under `bulkhead lease`."""

import typer

from bulkhead.cli.lease import acquire, listing, move, reclaim, run

app = typer.Typer(no_args_is_help=True, help="See and change who owns each GPU.")
app.command("list")(listing.list_)
app.command(context_settings={"allow_interspersed_args": False})(run.run)
for _command in (acquire.acquire, acquire.renew, acquire.release):
    app.command()(_command)
app.command("exec", context_settings={"allow_interspersed_args": False})(run.exec_)
app.command()(move.move)
app.command()(reclaim.reclaim)
