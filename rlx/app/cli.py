"""The commands. Each imports what it needs when it runs, so that `--help` answers at once."""

import atexit
import enum
import gc
import json
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

import rlx
from rlx.app.importing.command import import_

app = typer.Typer(
    help="Train, evaluate and export reinforcement-learning policies.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Run = Annotated[str, typer.Argument(metavar="RUN", help="A run folder, an MLflow run id, or `latest`.")]
Overrides = Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Config overrides.")]
Trust = Annotated[bool, typer.Option("--trust", help="Run Python files that the run folder carries.")]
Which = Annotated[
    str | None,
    typer.Option(
        "--checkpoint", metavar="best|last|STEP", help="The checkpoint to use. By default, the scored one."
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Stochastic = Annotated[bool, typer.Option("--stochastic", help="Sample actions, as in training.")]
ConfigDir = Annotated[
    str | None, typer.Option("--config-dir", "-cd", help="A folder to search before ./conf.")
]
ConfigName = Annotated[str, typer.Option("--config-name", "-cn", help="Another primary config.")]

Gpus = Annotated[str | None, typer.Option(metavar="0,1", help="A sweep's GPUs. By default, all.")]
PerGpu = Annotated[int | None, typer.Option(min=1, help="A sweep's jobs on each GPU at a time.")]
Jobs = Annotated[int | None, typer.Option(min=1, help="A sweep's jobs at a time. By default, one a core.")]
Timeout = Annotated[float | None, typer.Option(metavar="SECONDS", help="Stop a sweep's job after this long.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="List a sweep's jobs, and run none.")]


class Shown(enum.StrEnum):
    job = "job"
    hydra = "hydra"
    all = "all"


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"rlx {rlx.__version__}")
        raise typer.Exit


@app.callback()
def _before_any(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    # SIGINT too, since a command started in the background inherits it as ignored.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)


def _use_working_directory() -> None:
    from rlx.io.own_code import use_working_directory

    use_working_directory()


@app.command()
def train(
    overrides: Overrides = None,
    config_dir: ConfigDir = None,
    config_name: ConfigName = "config",
    cfg: Annotated[
        Shown | None,
        typer.Option("--cfg", "-c", metavar="job|hydra|all", help="Print the config and do not train."),
    ] = None,
    resolve: Annotated[bool, typer.Option("--resolve", help="With --cfg: resolve interpolations.")] = False,
    package: Annotated[
        str | None, typer.Option("--package", "-p", help="With --cfg: only this part.")
    ] = None,
    info: Annotated[bool, typer.Option("--info", help="Print how Hydra composes the config.")] = False,
    multirun: Annotated[bool, typer.Option("--multirun", "-m", help="Do as `rlx sweep` does.")] = False,
    gpus: Gpus = None,
    per_gpu: PerGpu = None,
    jobs: Jobs = None,
    timeout: Timeout = None,
    dry_run: DryRun = False,
) -> None:
    """Train an agent, then score it and export it. By default, PPO on CartPole-v1.

    \b
    rlx train experiment=sac_pendulum seed=3
    rlx train agent=dqn env.id=Acrobot-v1 steps=1e5
    rlx train env.id=my_envs:Tank-v0
    """
    if multirun:
        return sweep(overrides, config_dir, config_name, gpus, per_gpu, jobs, timeout, dry_run or bool(cfg))
    if gpus or per_gpu or jobs or timeout or dry_run:
        raise typer.BadParameter("--gpus, --per-gpu, --jobs, --timeout and --dry-run belong to `rlx sweep`.")
    from rlx.app import compose, launch, plan

    _use_working_directory()
    arguments = overrides or []
    if (resolve or package) and not cfg:
        raise typer.BadParameter("--resolve and --package go with --cfg job.")
    if cfg or info:
        flags = [f"--cfg={cfg}", *["--resolve"] * resolve] if cfg else ["--info=all"]
        flags += [f"--package={package}"] if package else []
        compose.run_hydra(arguments, print, config_dir, config_name, flags)
        plan.check(compose.compose(arguments, config_dir, config_name).config, quick=True)
    else:
        compose.run_hydra(arguments, launch.train, config_dir, config_name)


@app.command()
def sweep(
    overrides: Overrides = None,
    config_dir: ConfigDir = None,
    config_name: ConfigName = "config",
    gpus: Gpus = None,
    per_gpu: PerGpu = None,
    jobs: Jobs = None,
    timeout: Timeout = None,
    dry_run: DryRun = False,
) -> None:
    """Run a grid or a search over GPUs and cores, and compare the results.

    \b
    rlx sweep agent=ppo,dqn 'seed=range(5)'
    rlx sweep search=tpe search.trials=50 'agent.lr=tag(log,interval(1e-5,1e-2))'
    """
    from rlx.app import compose
    from rlx.app.overrides import quoted

    _use_working_directory()
    arguments = overrides or []
    options = {"gpus": gpus and quoted(gpus), "per_gpu": per_gpu, "jobs": jobs, "timeout": timeout}
    slots = [f"hydra.launcher.{key}={value}" for key, value in options.items() if value is not None]
    if slots and any(
        each.startswith("hydra/launcher=") and not each.endswith("=slots") for each in arguments
    ):
        raise typer.BadParameter("--gpus, --per-gpu, --jobs and --timeout are for the default launcher.")
    arguments += [*slots, *["hydra.sweeper.dry_run=true"] * dry_run]
    compose.run_hydra(arguments, print, config_dir, config_name, ["--multirun"])


@app.command()
def fit(
    graph: Annotated[Path, typer.Argument(metavar="GRAPH.yaml", help="What depends on what.")],
    data: Annotated[
        list[str], typer.Argument(metavar="DATA... [KEY=VALUE]...", help="Logs, then overrides.")
    ],
    config_dir: ConfigDir = None,
    multirun: Annotated[bool, typer.Option("--multirun", "-m", help="Sweep, as `rlx sweep` does.")] = False,
    jobs: Jobs = None,
    dry_run: DryRun = False,
) -> None:
    """Learn a simulator from a process's logs, and report how well it predicts held-out ones.

    \b
    rlx fit graph.yaml logs.csv
    rlx train env=graph env.model=latest env.control=valve env.reward=reward.py
    """
    from rlx.app.overrides import for_fit

    train(for_fit(graph, data), config_dir, multirun=multirun, jobs=jobs, dry_run=dry_run)


@app.command()
def compare(
    runs: Annotated[
        list[str], typer.Argument(metavar="SWEEP_OR_RUN...", help="Their folders, or any folder above them.")
    ],
    metric: Annotated[
        str | None, typer.Option(help="The score to compare. By default, the runs' own eval.metric.")
    ] = None,
    as_json: Json = False,
    csv: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="Also write the table here.")] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Also write a report here.")] = None,
) -> None:
    """Group runs by their settings, and say which group is better."""
    from rlx.app.compare import command

    command.compare(runs, metric, as_json, csv, html)


@app.command()
def sync(
    runs: Annotated[
        list[str] | None, typer.Argument(metavar="[SWEEP_OR_RUN]...", help="What to send. By default, all.")
    ] = None,
    uri: Annotated[str | None, typer.Option(help="A tracking URI other than the runs' own.")] = None,
) -> None:
    """Send run folders to MLflow. Nothing is sent twice."""
    from rlx.app import sync
    from rlx.app.display import Display

    with Display.open() as display:
        sync.sync(runs or [], uri, display)


@app.command()
def resume(
    run: Run,
    overrides: Overrides = None,
    force: Annotated[
        bool, typer.Option("--force", help="Go on although your files or dataset have changed.")
    ] = False,
    trust: Trust = False,
) -> None:
    """Continue a run exactly where it stopped, or extend it with steps=N."""
    from rlx.app import launch

    _use_working_directory()
    launch.resume(run, overrides or [], force, trust)


@app.command("eval")
def evaluate(
    run: Run,
    overrides: Overrides = None,
    checkpoint: Which = None,
    episodes: Annotated[
        int | None, typer.Option(min=1, max=1_000_000, help="How many to play. By default, as the run did.")
    ] = None,
    stochastic: Stochastic = False,
    video: Annotated[
        bool, typer.Option("--video", help="Also film --episodes, or else three, into the run folder.")
    ] = False,
    data: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="New logs, for a fit or a controller. Repeatable."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="REPORT.html",
            help="The report on --data. By default, in the run folder.",
        ),
    ] = None,
    as_json: Json = False,
    trust: Trust = False,
) -> None:
    """Score a run's policy, in its own env or with env overrides. Or test a fit or a controller on logs."""
    from rlx.app import playing

    _use_working_directory()
    result = playing.evaluate(
        run, overrides or [], checkpoint, episodes, stochastic, video, trust, data or [], output
    )
    print(json.dumps(result) if as_json else playing.as_text(result))


@app.command()
def record(
    run: Run,
    overrides: Overrides = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A new folder. By default, in the run folder.")
    ] = None,
    episodes: Annotated[int, typer.Option(min=1, max=1_000_000, help="How many to write.")] = 100,
    checkpoint: Which = None,
    stochastic: Stochastic = False,
    min_return: Annotated[float | None, typer.Option(help="Keep only episodes that reach this.")] = None,
    seed: Annotated[
        int | None, typer.Option(min=0, max=2**31, help="The first episode's seed. By default, a fresh one.")
    ] = None,
    trust: Trust = False,
) -> None:
    """Write a run's episodes as a Minari dataset, for `rlx train dataset=FOLDER`."""
    from rlx.app import playing

    _use_working_directory()
    arguments = overrides or []
    print(playing.record(run, arguments, output, episodes, checkpoint, stochastic, min_return, seed, trust))


@app.command()
def export(
    run: Run,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The ONNX file. By default, in the run folder.")
    ] = None,
    checkpoint: Which = None,
    graph: Annotated[
        bool, typer.Option("--graph", help="The run's simulator, as a fit gives anyway.")
    ] = False,
    node: Annotated[str | None, typer.Option(metavar="NAME", help="One node of the simulator.")] = None,
    trust: Trust = False,
) -> None:
    """Write a run's policy, its graph or one node as one ONNX file, checked against torch."""
    from rlx.app import playing

    _use_working_directory()
    print(playing.export(run, output, checkpoint, trust, graph, node))


@app.command()
def optimize(
    run: Run,
    reward: Annotated[
        Path | None, typer.Option(metavar="FILE.py", help="The reward file. By default, a controller's own.")
    ] = None,
    trials: Annotated[int, typer.Option(min=1, max=100_000, help="How many values to try.")] = 64,
    horizon: Annotated[
        int | None,
        typer.Option(min=1, max=1_000_000, help="An episode's steps. By default, as logged or trained."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**31, help="Of the search and its episodes.")] = 0,
    as_json: Json = False,
    trust: Trust = False,
) -> None:
    """Search a graph's tunable values for the best return, in a fit or under a trained controller."""
    from rlx.app.graphs import commands, tables

    _use_working_directory()
    result = commands.optimize(run, reward, trials, horizon, seed, trust)
    print(json.dumps(result) if as_json else tables.optimized_text(result))


app.command("import")(import_)


@app.command()
def describe(
    overrides: Overrides = None,
    mermaid: Annotated[bool, typer.Option("--mermaid", help="Print a Mermaid flowchart instead.")] = False,
    config_dir: ConfigDir = None,
    config_name: ConfigName = "config",
) -> None:
    """Build a run without training it, and show its components, shapes and sizes. Or show a GRAPH.yaml."""
    first = overrides[0] if overrides else ""
    if (
        overrides
        and first.lower().endswith((".yaml", ".yml"))
        and ("=" not in first or Path(first).is_file())
    ):
        from rlx.app.describe import graph

        graph.describe(Path(first), overrides[1:], mermaid)
        return
    from rlx.app import compose, plan, stored
    from rlx.core.errors import InputError

    _use_working_directory()
    config = compose.compose(overrides or [], config_dir, config_name).config
    if stored.is_fit(plan.check(config, quick=True).as_dict()):
        raise InputError("A fit is described by its graph file: `rlx describe GRAPH.yaml`.")
    from rlx.app.describe import command

    command.describe(plan.check(config), mermaid)


@app.command()
def new(
    kind: Annotated[str, typer.Argument(help="agent, env, network, memory, source, callback or graph.")],
    name: Annotated[str, typer.Argument(help="Such as my_agent. For a graph, a CSV or Parquet file.")],
) -> None:
    """Write a working plugin in ./plugins, with its YAML and a test; or a graph file and a reward file."""
    from rlx.app.scaffold import command

    _use_working_directory()
    command.new(kind, name)


@app.command("list")
def list_(
    kind: Annotated[
        str | None, typer.Argument(help="env, agent, network, memory, source, callback or experiment.")
    ] = None,
) -> None:
    """List the envs, agents, networks, memories, sources, callbacks and presets."""
    from rlx.app import listing

    _use_working_directory()
    listing.show(kind)


@app.command()
def ui(
    port: Annotated[
        int | None,
        typer.Option(min=1, max=65535, help="To listen on. By default, 5000 or the next free one."),
    ] = None,
    uri: Annotated[str | None, typer.Option(help="A tracking URI other than the default.")] = None,
) -> None:
    """Start MLflow's UI on this machine alone, and print the link to the charts."""
    from rlx.app.display import Display
    from rlx.app.ui import serve

    with Display.open() as display:
        serve(uri, port, display)


def _collect_once() -> None:
    """As it ends, Python would search all that torch has imported for cycles, several times over."""
    gc.collect()
    gc.freeze()


def main() -> None:
    """Exit codes: 0 done, 1 the run failed, 2 the input was wrong, 130 interrupted."""
    atexit.register(_collect_once)
    try:
        app(prog_name="rlx")
    except Exception as error:
        from rlx.core.errors import InputError, RunError, describe
        from rlx.io.redaction import redact

        # torch has no class of its own for this on the CPU.
        if isinstance(error, MemoryError) or (type(error) is RuntimeError and "CPUAllocator" in str(error)):
            error = InputError(
                "There is not enough memory. Lower the network's widths, env.num_envs, "
                "agent.rollout_steps, agent.batch_size or memory.capacity."
            )
        if not isinstance(error, InputError | RunError | OSError):
            raise
        print(f"Error: {redact(describe(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
