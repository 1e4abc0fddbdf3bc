import re
import shlex
from pathlib import Path

import pytest
from typer.main import get_command

from cpsnet.cli.main import build_app
from docs.generate import PAGES, filled

README = Path(__file__).parents[1] / "README.md"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_generated_tables_are_current(page):
    assert page.read_text("utf-8") == filled(page), "run: python -m docs.generate"


@pytest.mark.parametrize("page", [README, *PAGES], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_manuals_commands_are_ones_that_the_program_takes():
    text = "\n".join(page.read_text("utf-8") for page in PAGES).replace("\\\n", "")
    lines = re.findall(r"^ *(?:cpsnet|(?=replay)) ?([a-z]+ (?:[^\n&\[]* )?--[^\n&\[]*)", text, re.M)
    assert len(lines) > 20
    program = get_command(build_app())
    for line in lines:
        command, words = program, shlex.split(line, comments=True)
        while words and words[0] in getattr(command, "commands", ()):
            command = command.commands[words.pop(0)]
        assert not hasattr(command, "commands"), words
        command.make_context(command.name, words)
