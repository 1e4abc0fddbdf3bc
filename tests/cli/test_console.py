import pytest
import structlog
from typer.testing import CliRunner

from cpsnet.cli.main import build_app


@pytest.mark.parametrize("command", ["scan", "train", "evaluate", "compare"])
def test_a_back_end_s_log_stays_off_standard_output(command, tmp_path, capsys):
    structlog.reset_defaults()
    CliRunner().invoke(build_app(), [command, str(tmp_path / "absent"), "--out", str(tmp_path)])
    structlog.get_logger().warning("backend failed its check")
    out, err = capsys.readouterr()
    assert not out and "backend failed its check" in err
