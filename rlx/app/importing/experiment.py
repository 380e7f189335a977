"""An entry of a Zoo hyperparameter file as an experiment file."""

import logging
import re
import shlex
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rlx.app import overrides
from rlx.app.compose import Composed, compose
from rlx.app.importing import zoo
from rlx.app.importing.translate import ALGORITHMS, Translation
from rlx.app.plan import check
from rlx.core.errors import InputError, suggest

log = logging.getLogger(__name__)

_NATIVE = ALGORITHMS[:6]
# What SB3 does, where it has no setting and rlx's own agent has.
_AS_IN_SB3 = {"double": False, "dueling": False, "max_grad_norm": None}
_POLICY_KWARGS = {"log_std_init": "log_std", "n_critics": "critics"}


def composed(translation: Translation, arguments: Sequence[str] = ()) -> Composed:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "imported.yaml")
        file.write_text(translation.text("Imported."), encoding="utf-8")
        return compose([f"experiment={file}", *arguments])


def given_env(arguments: Sequence[str]) -> str | None:
    named = [each.value() for each in overrides.parse(arguments) if each.key_or_group == "env.id"]
    return str(named[-1]) if named else None


def _entry(file: Path, env_id: str | None) -> dict[str, Any]:
    entries = {str(name): entry for name, entry in zoo.read(file).items() if isinstance(entry, dict)}
    if not entries:
        raise InputError(f"{file} has no entry for any env. Give one of the Zoo's hyperparams/ALGO.yml.")
    if env_id is None:
        raise InputError(f"Name the entry to import, as in env.id={next(iter(entries))}.")
    atari = ["atari"] * bool(re.search("^ALE/|NoFrameskip", env_id))
    for name in (env_id, env_id.rpartition(":")[2], *atari, "default"):
        if name in entries:
            return entries[name]
    raise InputError(f"{file} has no entry for {env_id}. {suggest(env_id, entries)}")


def _make_native(translation: Translation) -> None:
    """Move to rlx's own agent, spelling out those of SB3's defaults that differ from its own."""
    algo, values = translation.algo, translation.values
    native = check(compose([f"agent={algo}"]).config).as_dict()["agent"]
    theirs = _AS_IN_SB3 | translation.defaults["agent"]
    if algo in ("td3", "ddpg"):
        theirs |= {"exploration": "gaussian", "noise": 0.0}
    else:
        theirs.pop("exploration", None)
    for name, schedule in theirs.pop("schedules").items():
        for end, value in schedule.items():
            values.setdefault(f"agent.schedules.{name}.{end}", value)
    for name, value in theirs.items():
        if name != "_target_" and native.get(name, value) != value:
            values.setdefault(f"agent.{name}", value)
    for old, new in _POLICY_KWARGS.items():
        if f"agent.policy_kwargs.{old}" in values and new in native:
            values[f"agent.{new}"] = values.pop(f"agent.policy_kwargs.{old}")
    if values.get("agent.exploration") == "gsde":
        values.setdefault("agent.noise_every", values.get("agent.rollout_steps", theirs["rollout_steps"]))
    elif values.get("agent.exploration") == "ou":
        # The same process: a step is 0.01 of its time in SB3, and 1 in rlx.
        values["agent.noise_theta"] = 0.0015
        for key in values.keys() & {"agent.noise", "agent.schedules.noise.to"}:
            values[key] = round(values[key] / 10, 12)
    for key in [key for key in values if key.startswith("agent.") and key.split(".")[1] not in native]:
        name = key.removeprefix("agent.").removeprefix("kwargs.")
        translation.lost[f"{name}={values.pop(key)}"] = f"agent={algo} has no such setting; --sb3 keeps it"
    translation.groups["agent"] = algo


def import_experiment(
    file: Path, arguments: Sequence[str], algo: str | None, sb3: bool, output: Path | None
) -> Path:
    env_id = given_env(arguments)
    if len(arguments) > bool(env_id):
        raise InputError("Only env.id goes with a hyperparameter file. Give other settings to `rlx train`.")
    entry = _entry(file, env_id)
    translation = Translation((algo or file.stem).lower(), str(env_id), entry)
    if translation.algo in _NATIVE and not sb3:
        _make_native(translation)
    check(composed(translation).config)

    task = re.sub(r"\W+", "_", re.sub(r"^.*[:/]|-v\d+$", "", str(env_id))).lower()
    path = output or Path("conf", "experiment", f"zoo_{translation.groups['agent']}_{task}.yaml")
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"{path} must end in .yaml.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as written:
            written.write(
                translation.text(f"{translation.groups['agent']} on {env_id}, from the Zoo's {file.name}.")
            )
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another with --output.") from error
    for remark in translation.remarks():
        log.warning("%s", remark)
    log.info("Next: rlx train %s", shlex.quote(f"experiment={path}"))
    return path
