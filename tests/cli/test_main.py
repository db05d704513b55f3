import helpers
import pytest


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--config=quikstart"], "Did you mean 'quickstart'"),
        (["--config=shortcut", "--config.method=imr"], "Did you mean 'irm'"),
        (["--config=shortcut", "stray"], "stray"),
    ],
)
def test_the_command_line_exits_with_2_and_one_message(arguments, message, tmp_path):
    done = helpers.in_a_new_process("train", f"--workdir={tmp_path}/run", *arguments, status=2)
    assert message in done.stderr
    assert len(done.stderr.strip().splitlines()) == 1


@pytest.mark.parametrize(("flag", "meant"), [("method=dro", "'group_dro'"), ("data.label=y", "'data.columns.label'")])
def test_a_name_that_has_the_words_given_is_suggested(flag, meant):
    assert meant in helpers.cli("config", f"--config.{flag}", status=2).stderr.partition("?")[0]
