"""The tests' quick way to run a command gives what the real program does."""

import pytest

from support.labs import SMALLEST


@pytest.mark.parametrize("arguments", [["validate"], ["status", "--json"], ["verify"], ["reach", "--help"], ["nope"]])
def test_a_fork_says_the_same_and_exits_alike(user, arguments):
    user.write_lab(SMALLEST)
    user.variables |= {"COLUMNS": "50", "FORCE_COLOR": "1"}
    with user.start(*arguments) as process:
        streams = process.communicate()
    forked = user.run(*arguments, status=process.returncode)
    assert (forked.stdout, forked.stderr) == streams
