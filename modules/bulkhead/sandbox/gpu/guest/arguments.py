"""Command-line options, read without argparse: it is slow to import, and accepts what the real programs refuse."""

from collections.abc import Callable, Sequence

from .host import ProgramError


def parse(
    arguments: list[str],
    known: Sequence[str],
    refuse: Callable[[str], ProgramError],
    *,
    operands: list[str] | None = None,
) -> dict[str, str]:
    """Return the options that were given, each under its first spelling.

    Each known option is written like `-q|--query` or `-i|--id=`, where a last `=` means that it takes a value. Other
    arguments are appended to `operands`, or are refused when there is no such list.
    """
    spellings = {name: option for option in known for name in option.rstrip("=").split("|")}
    given = {}
    rest = iter(arguments)
    for argument in rest:
        if operands is not None and not argument.startswith("-"):
            operands.append(argument)
            continue
        name, equals, attached = argument.partition("=")
        option = spellings.get(name)
        if option is None:
            raise refuse(argument)
        value = attached if equals else next(rest, None) if option.endswith("=") else ""
        if value is None:
            raise refuse(argument)
        given[option.rstrip("=").partition("|")[0]] = value
    return given
