"""The program, called in this process."""

from typer.testing import CliRunner

from cpsnet.cli.main import build_app


def cpsnet(*arguments):
    """It must succeed, or raise its own error."""
    done = CliRunner().invoke(build_app(), list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done
