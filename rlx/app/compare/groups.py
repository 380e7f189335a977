"""Telling runs apart by their env and by what else differs, other than the seed."""

from collections import defaultdict
from collections.abc import Sequence

from rlx.app.compare.entries import Entry
from rlx.core.registry import KINDS
from rlx.io.flat import as_text

Described = tuple[tuple[str, str], ...]
"""Settings in a form that can be a dict's key."""

_UNCHANGED = {"env.wrappers": "[]", "env.action_repeat": "1", "env.sticky_actions": "null"}
"""Settings that change the task, with the value that does not, which a title leaves out."""
_TASK = ("env._target_", "env.id", "env.kwargs.", "env.max_episode_steps", *_UNCHANGED)
_TASK += ("env.data", "env.model", "env.reward", "env.horizon")  # Those of a fit, and of a simulator.
_NEVER = (
    "seed",
    "name",
    "run_dir",
    "tracking.",
    "log_level",
    "log_every",
    "checkpoint.",
    "profile",
    "env.image_layout",
)
# They leave a run's result much as it is, so they count only in a sweep that is about them.
_IF_SWEPT: tuple[str, ...] = ("device", "threads", "compile", "env.workers", "env.timeout", "eval.num_envs")
_IF_SWEPT += tuple(
    f"source.{key}"
    for key in ("address", "colocate", "cpus", "gpus", "threads", "restarts", "timeout", "wait")
)
# What counts is whether it found a mask.
_MASK = "env.action_mask"
_PLUGINS = {f"{kind}._target_": kind for kind in KINDS}


def describe(entries: Sequence[Entry]) -> list[tuple[Described, Described]]:
    """Each entry's task, and its group."""
    swept = {key for entry in entries for key in entry.swept} - {"seed"}
    ignored = tuple(key for key in (*_NEVER, *_IF_SWEPT, _MASK) if key not in swept or key == "name")
    versions = defaultdict(set)
    for entry in entries:
        for file, digest in entry.code.items():
            versions[file].add(digest)
    masked = {entry.settings["env.id"] for entry in entries if entry.masked}
    described = []
    for entry in entries:
        texts = {key: as_text(value) for key, value in entry.settings.items() if not key.startswith(ignored)}
        texts |= {
            f"code.{file}": digest[:8] for file, digest in entry.code.items() if len(versions[file]) > 1
        }
        if entry.masked is False and entry.settings["env.id"] in masked:
            texts[_MASK] = "null"
        elif entry.settings["env.id"] in masked:
            texts[_MASK] = as_text(entry.settings.get(_MASK))
        task = {key: texts.pop(key) for key in list(texts) if key.startswith(_TASK)}
        described.append((tuple(sorted(task.items())), tuple(sorted(texts.items()))))
    return described


def differing(described: Sequence[Described]) -> list[str]:
    settings = [dict(each) for each in described]
    keys = sorted({key for each in settings for key in each})
    return [key for key in keys if len({each.get(key) for each in settings}) > 1]


def task_labels(tasks: Sequence[Described]) -> dict[Described, str]:
    labels = {}
    for task in tasks:
        settings = dict(task)
        namesakes = [other for other in tasks if dict(other)["env.id"] == settings["env.id"]]
        shown = [key for key in differing(namesakes) if settings.get(key) not in (None, _UNCHANGED.get(key))]
        details = [f"{key}={settings[key]}" for key in shown]
        labels[task] = " ".join([settings["env.id"], *details])
    return labels


def group_labels(members: dict[Described, list[Entry]]) -> dict[Described, str]:
    """What differs, leaving out what a choice such as `agent=dqn` brings with it."""
    keys = differing(list(members))
    choices: dict[Described, dict[str, str]] = {}
    for group, entries in members.items():
        settings = dict(group)
        swept = {key: value for entry in entries for key, value in entry.swept.items()}
        choices[group] = {kind: settings[key] for key, kind in _PLUGINS.items() if key in keys}
        if "agent" in choices[group]:  # Each agent has its usual memory.
            choices[group].pop("memory", None)
        choices[group] |= {
            key: value for key, value in swept.items() if key in (*KINDS[1:], "callback", "experiment")
        }
    families = defaultdict(list)
    for group, chosen in choices.items():
        families[tuple(chosen.items())].append(group)
    swept_keys = {key for entries in members.values() for entry in entries for key in entry.swept}
    labels = {}
    for family in families.values():
        within = set(differing(family))
        shown = [key for key in keys if key in within or key in swept_keys]
        for group in family:
            settings = dict(group)
            parts = choices[group] | {key: settings[key] for key in shown if key in settings}
            labels[group] = " ".join(f"{key}={value}" for key, value in parts.items())
            labels[group] = labels[group] or f"agent={settings['agent._target_']}"
    return labels
