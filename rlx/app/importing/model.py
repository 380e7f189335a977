"""An SB3 or Zoo model as a finished run, which needs no pickle from then on."""

import contextlib
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rlx.app import launch, overrides
from rlx.app.display import Display
from rlx.app.importing import zoo
from rlx.app.importing.experiment import composed, given_env
from rlx.app.importing.translate import Translation
from rlx.app.plan import check
from rlx.app.stored import score_line
from rlx.core.errors import InputError
from rlx.io.run_folder import RunFolder

log = logging.getLogger(__name__)

_CHECKED_STEPS = 64
_ABOUT_THE_ENV = ("env_wrapper", "vec_env_wrapper", "frame_stack", "env_kwargs")


def _statistics_file(saved: Any, beside: zoo.ZooRun, given: str | None) -> Path | None:
    if given:
        return None if given == "none" else Path(given)
    wanted = zoo.parse_python(beside.settings.get("normalize"))
    if wanted and beside.statistics:
        return beside.statistics
    if beside.settings:
        needed = bool(wanted.get("norm_obs", True) if isinstance(wanted, dict) else wanted)
    else:
        needed = saved.was_normalized()
    if needed:
        raise InputError(
            f"{saved.path} was trained under VecNormalize, and would act wrongly without its statistics. "
            "Give them with --vecnormalize FILE, or `--vecnormalize none` if only rewards were normalised."
        )
    if needed is None:
        log.warning(
            "This model does not record whether it was trained under VecNormalize, and is taken not to be. "
            "If it was, import it with --vecnormalize FILE. `--vecnormalize none` hides this line."
        )
    return None


def _translate(saved: Any, beside: zoo.ZooRun, normalizer: Any, env_id: str) -> Translation:
    from rlx.app.importing import fitting

    entry = saved.settings() | {key: beside.settings[key] for key in _ABOUT_THE_ENV if key in beside.settings}
    entry |= {key: beside.settings[key] for key in ("learning_rate", "clip_range") if key in beside.settings}
    if beside.arguments.get("env_kwargs"):
        entry["env_kwargs"] = beside.arguments["env_kwargs"]
    entry["n_timesteps"] = max(saved.model.num_timesteps, 1)
    if normalizer:
        names = ("norm_obs", "norm_reward", "clip_obs", "clip_reward", "epsilon", "gamma")
        entry["normalize"] = {name: getattr(normalizer, name) for name in names}
        entry["normalize"]["keys"] = list(fitting.statistics(normalizer, saved.model))
    space = saved.model.observation_space
    flat = all(len(part.shape) == 1 for part in getattr(space, "spaces", {"": space}).values())
    translation = Translation(saved.algo, env_id, entry, flat)
    # SB3 gave the model no mask to obey, and one-hot inputs however wide.
    if "env" not in translation.groups:
        translation.values["env.action_mask"] = None
    if translation.groups["network"] == "auto":
        translation.values["network.embed_above"] = 10**12
    return translation


def _check_nothing_vital_is_lost(translation: Translation, arguments: Sequence[str]) -> None:
    given = [each.key_or_group for each in overrides.parse(arguments)]
    for key, why in translation.lost.items():
        if "env_wrapper" in key and "env.wrappers" not in given:
            raise InputError(
                f"The model was trained with {key}, which cannot be carried over: {why}. Give what should "
                "stand in for it as env.wrappers=[...], which may be empty."
            )
        if key.startswith("policy_kwargs.") and "optimizer" not in key:
            raise InputError(f"The model's {key} cannot be stored without a pickle: {why}.")
    extractor = translation.values.get("agent.policy_kwargs.features_extractor_class", "")
    if extractor.startswith("__main__.") and "agent.policy_kwargs.features_extractor_class" not in given:
        raise InputError(
            f"The model's features extractor, {extractor}, was defined in its training script. Put it in a "
            "file here, and add agent.policy_kwargs.features_extractor_class=FILE.Class"
        )


def import_model(
    path: Path, arguments: Sequence[str], vecnormalize: str | None, trust: bool, algo: str | None = None
) -> RunFolder:
    path = zoo.find_model(path)
    if not trust:
        raise InputError(
            f"SB3's model and VecNormalize files are pickles: reading {path} can run any code that its "
            "author chose. If you trust them, add --trust. The run that is made from it holds no pickle."
        )
    beside = zoo.ZooRun.beside(path)
    if not (env_id := given_env(arguments) or beside.arguments.get("env")):
        raise InputError("An SB3 model does not record its env. Name it, as in env.id=Pendulum-v1.")
    from rlx.app.importing.saved import SavedModel, read_statistics

    with Display.open(stderr=True):
        saved = SavedModel(path, algo)
        file = _statistics_file(saved, beside, vecnormalize)
        normalizer = read_statistics(file) if file else None
        translation = _translate(saved, beside, normalizer, str(env_id))
        _check_nothing_vital_is_lost(translation, arguments)
        log.info(
            "Importing %s as sb3_%s on %s%s.", path, saved.algo, env_id, f", with {file}" if file else ""
        )
        for remark in translation.remarks():
            log.warning("%s", remark)
    folder = _make_run(saved, normalizer, translation, arguments)
    with Display.open(stderr=True):
        log.info("%s", score_line(folder.summary()))
        if (before := saved.training_return()) is not None:
            log.info("Its last training episodes averaged %s.", f"{before:,.1f}")
    return folder


def _make_run(saved: Any, normalizer: Any, translation: Translation, arguments: Sequence[str]) -> RunFolder:
    from rlx.app.importing import fitting
    from rlx.app.training import Training
    from rlx.engine.checkpoints import Checkpoints
    from rlx.engine.evaluation import evaluate, periodic_seeds

    model, steps = saved.model, translation.values["steps"]
    if any(each.key_or_group in ("steps", "episodes", "init_from") for each in overrides.parse(arguments)):
        raise InputError("An import does not train. To train on afterwards, use `rlx resume RUN steps=N`.")
    job = composed(translation, ["compile=false", *arguments])
    early = check(job.config)
    with contextlib.ExitStack() as stack:
        display = stack.enter_context(Display.open("warning", stderr=True))
        env = stack.enter_context(early.env.build())
        job.config["env"]["image_layout"] = fitting.layouts(env, model, bool(normalizer)) or "auto"
        follow = stack.enter_context(launch.tracked(early.run.tracking, True, display))
        training = stack.enter_context(Training(check(job.config), env, display))
        trainer: Any = training.trainer
        try:
            trainer.agent.adopt(
                model, fitting.statistics(normalizer, model), normalizer and normalizer.ret_rms
            )
        except (RuntimeError, ValueError, KeyError) as error:
            raise InputError(f"The model's weights do not fit the agent as it is set up: {error}") from error
        seeds = periodic_seeds(early.run.eval)[: training.eval_env.num_envs]
        seen = evaluate(trainer.agent.policy, training.eval_env, seeds, _CHECKED_STEPS).observations
        fitting.check_actions(trainer.agent.policy, model, normalizer, seen)

        # With its budget used up, the run goes straight on to scoring and exporting.
        trainer.collector.steps = trainer.at.step = trainer.at.settled_step = trainer.at.logged_step = steps

        def on_running(folder: RunFolder) -> None:
            Checkpoints(folder.checkpoints).save(steps, trainer.agent, trainer, None)
            folder.update_summary(steps=steps)
            follow(folder)

        training.on_running = on_running
        return training.start(job.record, None, {"imported_from": saved.path.name})
