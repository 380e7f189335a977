"""The command. It imports what it needs when it runs, so that `--help` answers at once."""

from pathlib import Path
from typing import Annotated

import typer


def import_(
    file: Annotated[Path, typer.Argument(metavar="MODEL.zip|ALGO.yml", help="Or a Zoo run's folder.")],
    overrides: Annotated[
        list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Such as env.id=Pendulum-v1.")
    ] = None,
    vecnormalize: Annotated[
        str | None,
        typer.Option(metavar="FILE|none", help="The model's VecNormalize file. By default, a Zoo run's own."),
    ] = None,
    trust: Annotated[bool, typer.Option("--trust", help="Read the pickles, which can run any code.")] = False,
    algo: Annotated[
        str | None, typer.Option(metavar="NAME", help="ppo, sac, ... By default, what the file shows.")
    ] = None,
    sb3: Annotated[bool, typer.Option("--sb3", help="For a .yml: SB3's agent, not rlx's own.")] = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="For a .yml: by default, in conf/experiment.")
    ] = None,
) -> None:
    """Turn a Stable-Baselines3 model into a run, or an entry of a Zoo hyperparameter file into an experiment.

    \b
    rlx import model.zip --vecnormalize vecnormalize.pkl --trust env.id=Pendulum-v1
    rlx import logs/ppo/CartPole-v1_1 --trust
    rlx import hyperparams/ppo.yml env.id=CartPole-v1
    """
    from rlx.app.display import Display
    from rlx.io.own_code import use_working_directory

    use_working_directory()
    if file.suffix.lower() in (".yml", ".yaml"):
        if vecnormalize:
            raise typer.BadParameter("--vecnormalize goes with a model, not with a hyperparameter file.")
        from rlx.app.importing.experiment import import_experiment

        with Display.open(stderr=True):
            print(import_experiment(file, overrides or [], algo, sb3, output))
    else:
        if output:
            raise typer.BadParameter(
                "--output goes with a hyperparameter file. For a model, set run_dir=DIR."
            )
        from rlx.app.importing.model import import_model

        print(import_model(file, overrides or [], vecnormalize, trust, algo).path)
