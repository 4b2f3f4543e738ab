"""What old releases of typer get wrong with a new click."""

from typer.testing import CliRunner

from scheduler.cli.main import app


def test_a_missing_argument_is_named():
    result = CliRunner().invoke(app, ["explain"])
    assert result.exit_code == 2
    assert "Missing argument" in result.output


def test_help_shows_no_escapes():
    assert " [default:" in CliRunner().invoke(app, ["run", "--help"]).output
