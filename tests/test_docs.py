"""The README and every page under docs/, found by reading them."""

import re
import subprocess
import sys
from pathlib import Path

import gymnasium
import pytest
from helpers import ROOT
from in_process import own_plugins  # noqa: F401
from manual import COMMANDS, PAGES, Block, blocks, follow, rlx_words, run_rlx, shell_lines, spans, tokens

from rlx.app import reference
from rlx.app.config_keys import NO_DEFAULT, keys
from rlx.core.network_config import ConvConfig
from rlx.core.schedules import Scheduled

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


@pytest.mark.slow
@every_page
@pytest.mark.usefixtures("own_plugins")
def test_a_new_user_can_follow_the_page(page, monkeypatch):
    (clone := Path("my work, é=1", "clone")).mkdir(parents=True)
    monkeypatch.chdir(clone)
    monkeypatch.setenv("MINARI_DATASETS_PATH", "no datasets")
    try:
        ran, read = follow(page)
    finally:
        sys.modules.pop("my_envs", None)
        gymnasium.registry.pop("Tank-v0", None)
    assert "rlx train" in ran or page.stem not in ("README", "getting-started")
    print(*(f"ran: {line}" for line in ran), *(f"read: {line}" for line in read), sep="\n")


@pytest.mark.parametrize(
    "line", ["rlx ui", "rlx train source=ray", "rlx train device=cuda", "rlx sweep seed=0,1 --gpus 0,1"]
)
def test_what_needs_more_than_this_machine_is_not_run(line, monkeypatch):
    monkeypatch.setattr("manual._first_shown_in", lambda words: None)
    monkeypatch.delattr("manual.cli")
    monkeypatch.delattr("manual.rlx")
    assert run_rlx(rlx_words(line), None) is False


@every_page
def test_every_command_and_option_that_a_page_names_exists(page):
    lines = [line for block in blocks(page) for line in shell_lines(block)]
    script = "\n".join(re.sub("<.*?>", "x", line) for line in lines)
    subprocess.run(["bash", "-n"], input=script, text=True, check=True)
    for line in (*lines, *(span.content for span in spans(page, "code_inline"))):
        if named := re.match(r"(?:[A-Z_]+=\S+ )*rlx ([a-z]+)", line):
            options = {name for each in COMMANDS[named[1]].params for name in each.opts}
            assert set(re.findall(r"(?<=[ \[])--?[a-z][\w-]*", line)) <= options | {"--help"}, line


def anchors(page):
    found = tokens(page)
    titles = (found[at + 1].content for at, token in enumerate(found) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@every_page
def test_every_link_leads_somewhere(page):
    links = [span.attrs["href"] for span in spans(page, "link_open")]
    for link in (*links, *(span.attrs["src"] for span in spans(page, "image"))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert "://" in link or (target.exists() and (not anchor or anchor in anchors(target))), link


def test_the_tutorial_shows_the_examples_graph_file():
    graph = (ROOT / "examples" / "thermal" / "graph.yaml").read_text()
    assert Block("yaml", graph) in blocks(ROOT / "docs" / "controllers.md")


def test_the_reference_is_as_the_code_writes_it():
    assert (ROOT / "docs" / "reference.md").read_text() == reference.page(), f"Run: {reference.COMMAND}"


def test_keys_in_words():
    found = {key.name: key[1:] for cls in (Scheduled, ConvConfig) for key in keys(cls)}
    assert found["schedules.NAME.over"] == ("number above 0 up to 1", 1.0)
    assert found["convs"] == ("`auto`; or list of (list of 3 (whole number from 1 up to 16,384))", NO_DEFAULT)
