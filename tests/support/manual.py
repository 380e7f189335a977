"""Following a page of the manual as its reader would, at a small budget."""

import contextlib
import itertools
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import pandas as pd
import typer
import yaml
from graph_runs import GRAPH, controller_settings, fit_settings, tank, write_tank
from helpers import ROOT, rlx, small, write
from in_process import cli
from markdown_it import MarkdownIt

from rlx.app import api, config_files, overrides
from rlx.app.cli import app
from rlx.app.compose import compose
from rlx.app.plan import check
from rlx.graph.reading import read_graph
from rlx.io.flat import flatten

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMANDS = typer.main.get_command(app).commands

# What needs Ray, Slurm, a GPU or a server, in a command or in the config that it composes.
ELSEWHERE = re.compile(r"\bray\b|slurm|cuda|gpu|learner\.devices|\.address|://|^ui\b", re.IGNORECASE)
# Other programs that are run. The rest install, test, measure or serve, and are only parsed.
LOCAL = re.compile(r"(cp|mv|mkdir|ls|cat)( [\w.-][\w./-]*)+$|python (?!benchmarks/)[\w/-]+\.py$")
SETTLED = ("compile=false", "tracking.enabled=false", "eval.max_steps=5")
MOST = {"steps": 32, "agent.rollout_steps": 8, "agent.epochs": 1, "agent.updates": 1, "agent.warmup": 16}
MOST |= {"env.num_envs": 4, "pretrain.updates": 2, "eval.episodes": 2, "eval.final_episodes": 2}
MOST |= {"eval.every": 16, "agent.members": 2, "agent.horizon": 2}
MOST_IN_A_SEARCH = ("search.trials=1", "search.seeds=1", "search.confirm=1", "search.confirm_seeds=1")

TANK = GRAPH + "  data: {trajectory: k}\n"
MY_ENVS = """import gymnasium
from gymnasium.envs.classic_control import PendulumEnv

gymnasium.register("Tank-v0", entry_point=lambda volume=1: PendulumEnv(g=volume), max_episode_steps=5)
"""


class Block(NamedTuple):
    language: str
    text: str


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def blocks(page):
    return [Block(token.info, token.content) for token in tokens(page) if token.type == "fence"]


def spans(page, kind):
    return [child for token in tokens(page) for child in token.children or () if child.type == kind]


def shell_lines(block):
    """The commands of a block, without comments. One with no language is a shell's if it starts with rlx."""
    if block.language in ("sh", "bash") or (not block.language and block.text.startswith("rlx ")):
        for line in block.text.replace("\\\n", " ").splitlines():
            yield from filter(None, map(str.strip, re.sub(r"(^|\s)#.*", "", line).split("&&")))


def rlx_words(line):
    """The arguments of a line that calls rlx. A synopsis's optional parts are left out."""
    words = shlex.split(re.sub(r" \[-[^\]]*\]", "", line))
    words = list(itertools.dropwhile(re.compile(r"[A-Z_]+=|exec$").match, words))
    return [word.removesuffix("...") for word in words[1:]] if words[:1] == ["rlx"] else None


def _write_logs(name):
    write_tank(TANK)
    logs = tank()
    logs["gain"] = logs["gain"].repeat(15, 0)
    nodes = {"level_m": "level", "opening": "valve", "litres": "outflow", "raining": "rain", "k": "gain"}
    pd.DataFrame({column: np.ravel(logs[node]) for column, node in nodes.items()}).to_csv(name)


def _train(name, *settings):
    cli("train", *settings, f"run_dir={name}")


def _fit(name):
    write_tank(TANK)
    _train(name, *fit_settings())


def _record(name):
    _train("teacher", *small())
    cli("record", "teacher", "-o", name, "--episodes", 2)


def _controller(name):
    provide("FIT")
    _train(name, *controller_settings("env.model=FIT"))


def _save_model(name):
    import stable_baselines3

    stable_baselines3.PPO("MlpPolicy", "Pendulum-v1").save(name)


# What a page may take its reader to have, by the name that it has there.
PROPS = {
    r"\b(?:SWEEP_OR_)?RUN\b": lambda name: _train(name, *small("ppo", "env.id=Pendulum-v1", *SETTLED)),
    r"\bFIT\b": _fit,
    r"\bCONTROLLER\b": _controller,
    r"(?<=dataset=)[\w-]+": _record,
    r"(?<!--csv )\b\w+\.csv": _write_logs,
    r"\boutputs/CartPole-v1\b": lambda name: cli("train", *small()),
    r"\bmodel\.zip": _save_model,
    r"\bhyperparams/\w+\.yml": lambda name: write(name, "CartPole-v1: {n_timesteps: 1e5, policy: MlpPolicy}"),
    r"\bmy_envs(?=:)": lambda name: write("my_envs.py", MY_ENVS),
    r"\bexamples(?=/)": lambda name: Path(name).symlink_to(ROOT / name),
}


def provide(text):
    for pattern, make in PROPS.items():
        for name in re.findall(pattern, text):
            if not Path(name).exists():
                make(name)


def _split(words):
    """A command's options with their values, and its other arguments."""
    valued = {
        name for each in COMMANDS[words[0]].params if not getattr(each, "is_flag", True) for name in each.opts
    }
    options, others, rest = {}, [], iter(words[1:])
    for word in rest:
        if word.startswith("-"):
            options[word] = next(rest) if word in valued else None
        else:
            others.append(word)
    return options, others


def configs(words):
    """The checked config of a command that has one, and of a sweep, one for each choice from its groups."""
    options, given = _split(words)
    if words[0] == "fit":
        given = overrides.for_fit(given[0], given[1:])
    elif words[0] not in ("train", "sweep"):
        return []
    folder = options.get("--config-dir")
    config_files.use(folder)
    axes = []
    for each in overrides.parse(given, sweeping=True):
        if not each.is_sweep_override():
            axes.append([each.input_line])
        elif each.is_discrete_sweep():
            values = itertools.islice(
                each.sweep_string_iterator(), None if config_files.is_group(each.key_or_group) else 1
            )
            axes.append([f"{each.get_key_element()}={value}" for value in values])
    return [flatten(check(compose(chosen, folder).config).as_dict()) for chosen in itertools.product(*axes)]


def budget(found, given=()):
    """The overrides that make each of these configs small. A key that is swept stays so."""
    swept = {word.partition("=")[0] for word in given if "," in word}
    shared = (key for key in MOST.keys() - swept if all(isinstance(each.get(key), int) for each in found))
    return [*SETTLED, *(f"{key}={min(MOST[key], *(each[key] for each in found))}" for key in sorted(shared))]


def _is_sweep(words):
    return words[0] == "sweep" or "-m" in words or any(word.startswith("search=") for word in words)


def _first_shown_in(words):
    lines = ((page, line) for page in PAGES for block in blocks(page) for line in shell_lines(block))
    return next(page for page, line in lines if rlx_words(line) == words)


def _newest(word):
    """A path with `<placeholders>`, as the newest one that there is."""
    key, sign, path = word.rpartition("=")
    return f"{key}{sign}{max(Path().glob(re.sub('<.*?>', '*', path)), key=os.path.getmtime)}"


def run_rlx(words, page):
    """Gives whether the command was run, and not only composed."""
    # Sweeps are slow, so each runs on one page, and a page runs one search.
    searches = any(word.startswith("search=") for word in words)
    repeated = _is_sweep(words) and _first_shown_in(words) != page
    repeated |= searches and any(Path().glob("outputs/sweeps/*/best.yaml"))
    far = ELSEWHERE.search(shlex.join(words)) or any(re.search(r"\$\w", word) for word in words)
    if not far:
        provide(shlex.join(words))
        words = [_newest(word) if "<" in word else word for word in words]
    found = configs(words)
    if far or repeated or any(ELSEWHERE.search(str(value)) for each in found for value in each.values()):
        return False
    small_ones = {
        r"range\(\d+\)": "range(1)",
        r"^steps=.*": "steps=96",
        r"^search.trials=.*": "search.trials=1",
    }
    for pattern, value in small_ones.items():
        words = [re.sub(pattern, value, word) for word in words]
    if found:
        words += budget(found, words) + [*MOST_IN_A_SEARCH] * searches
    elif words[0] == "import" and not config_files.is_yaml(words[1]):
        words += SETTLED
    if "--episodes" in words:
        words += ["--episodes", "2"]
    if words[0] == "optimize":
        words += ["--trials", "2"]
    if "init_from=RUN" in words:  # Which must be a run of the same kind.
        words.remove("init_from=RUN")
        cli(*words)
        words.append("init_from=latest")
    # A sweep ends by killing its process's fork servers, which here would be those of other tests.
    (rlx if _is_sweep(words) and "--dry-run" not in words else cli)(*words)
    return True


def _run_shell(line, page):
    if (words := rlx_words(line)) is not None:
        return run_rlx(words, page)
    if line.startswith("cd ") and Path(line[3:]).is_dir():
        os.chdir(line[3:])
    elif LOCAL.match(line) and not ELSEWHERE.search(line):
        provide(line)
        subprocess.run(re.sub("^python", shlex.quote(sys.executable), line), shell=True, check=True)
    else:
        return False
    return True


def _run_python(text, scope):
    code = compile(text, "the page", "exec")
    if ELSEWHERE.search(text):
        return False
    provide(text)

    def at_a_small_budget(given, *where):
        return compose([*given, *budget(configs(["train", *given]))], *where)

    with mock.patch.object(api, "compose", at_a_small_budget):
        exec(code, scope)
    return True


def _check_yaml(text):
    write("shown.yaml", text)
    if "metadata" in (content := yaml.safe_load(text)):
        read_graph(Path("shown.yaml"))
    elif content.keys() & {"env", "agent", "defaults"}:
        configs(["train", "experiment=shown.yaml"])


def follow(page):
    """Do all that a page shows, in order. Gives what was run, and what was only read."""
    ran, read, scope = [], [], {"__name__": "page"}
    with contextlib.chdir("."):
        for block in blocks(page):
            if named := re.match(r"# ([\w/]+\.(?:py|yaml))(?:, for `(rlx .*)`)?\n", block.text):
                write(named[1], block.text)
                if block.language == "python":
                    compile(block.text, named[1], "exec")
                elif named[2]:
                    configs(rlx_words(named[2]))
                read.append(named[1])
            elif block.language == "yaml":
                _check_yaml(block.text)
            elif block.language == "python":
                (ran if _run_python(block.text, scope) else read).append(block.text.partition("\n")[0])
            for line in shell_lines(block):
                (ran if _run_shell(line, page) else read).append(line)
    return ran, read
