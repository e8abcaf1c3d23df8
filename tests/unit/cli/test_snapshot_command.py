import pytest

from nodeagent.cli.main import main


@pytest.mark.parametrize(
    ("duration", "said"),
    [
        ("10", "is not a duration; write numbers with s, m, h, d or w"),
        ("", "is not a duration"),
        ("0s", "is too short; write 1s or more"),
        ("8d", "a recording lasts at most 7d"),
    ],
)
def test_a_bad_duration_is_refused_before_an_agent_is_looked_for(duration, said, tmp_path, capsys):
    assert main(["snapshot", "--record", duration, "--socket", str(tmp_path / "none")]) == 2
    out, error = capsys.readouterr()
    assert (out, error.startswith("error: --record: "), said in error) == ("", True, True)
