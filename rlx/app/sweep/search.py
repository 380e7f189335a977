"""A hyperparameter search on Optuna: trials as slots free up, pruning, and a winner confirmed afresh."""

import contextlib
import itertools
import re
import statistics
import warnings
from collections import Counter
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import optuna
import yaml
from hydra.core.override_parser.types import IntervalSweep, Override, RangeSweep
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import TrialState

from rlx.app import config_files
from rlx.app.compare.statistics import iqm
from rlx.app.display import log
from rlx.app.sweep.driver import Driver
from rlx.app.sweep.jobs import MAX_JOBS, Composer, Job, short_hash, values_of
from rlx.core.errors import InputError
from rlx.core.registry import KINDS
from rlx.core.settings import Range, Settings, settings
from rlx.io import own_code
from rlx.io.flat import flatten
from rlx.io.redaction import conceal_uri, each_text
from rlx.io.run_folder import write_atomically

Few = Annotated[int, Range(ge=1, le=100)]
# Far from the seeds that chose the best trials, for both training and evaluation.
_FRESH = 100_000
_TRIALS_BEFORE_PRUNING = 3


@settings
class SearchConfig(Settings):
    sampler: Literal["tpe", "random"]
    trials: Annotated[int, Range(ge=1, le=MAX_JOBS)]
    seeds: Few
    prune: bool
    confirm: Few
    confirm_seeds: Few
    batch: Annotated[int, Range(ge=1, le=1024)]

    def __post_init__(self) -> None:
        if self.most_jobs > MAX_JOBS + self.confirm * self.confirm_seeds:
            raise ValueError(f"trials times seeds may be {MAX_JOBS:,} at most")

    @property
    def most_jobs(self) -> int:
        return self.trials * self.seeds + min(self.confirm, self.trials) * self.confirm_seeds


def _distribution(override: Override) -> BaseDistribution:
    sweep = override.value()
    log_scale = "log" in getattr(sweep, "tags", ())
    try:
        if isinstance(sweep, IntervalSweep):
            if isinstance(sweep.start, int) and isinstance(sweep.end, int):
                return IntDistribution(sweep.start, sweep.end, log=log_scale)
            assert sweep.start is not None and sweep.end is not None
            return FloatDistribution(sweep.start, sweep.end, log=log_scale)
        if isinstance(sweep, RangeSweep) and isinstance(steps := sweep.range(), range):
            return IntDistribution(
                min(steps[0], steps[-1]), max(steps[0], steps[-1]), log=log_scale, step=abs(steps.step)
            )
    except (ValueError, IndexError) as error:
        raise InputError(
            f"'{(override.input_line or '').lstrip('+')}' cannot be searched: {error}"
        ) from error
    return CategoricalDistribution(values_of(override))


def _text(params: dict[str, Any]) -> dict[str, str]:
    return {key: f"{value:.6g}" if isinstance(value, float) else str(value) for key, value in params.items()}


def _extremes(distribution: Any) -> list[Any]:
    return list(getattr(distribution, "choices", None) or (distribution.low, distribution.high))


@dataclass
class _Trial:
    trial: optuna.Trial
    jobs: list[Job]
    reported: int = 0


class Search:
    def __init__(self, config: SearchConfig, composer: Composer) -> None:
        """Works out the space and checks it at its extremes. Nothing is written yet."""
        self.config, self.composer = config, composer
        if "seed" in composer.swept:
            raise InputError(
                "A search must not choose its seed. Use search.seeds=N to average N seeds a trial."
            )
        self.base = composer.job({})
        swept = composer.swept or self._default_space()
        self.space = {key: _distribution(override) for key, override in swept.items()}
        first = {key: _extremes(distribution)[0] for key, distribution in self.space.items()}
        if not self.space:
            raise InputError(
                "Every key of the default space is fixed, so there is nothing to search. Sweep one."
            )
        self.examples = [
            composer.job(_text(first | {key: value}))
            for key, distribution in self.space.items()
            for value in _extremes(distribution)
        ]
        if len({short_hash(job.config["env"]["id"]) for job in self.examples}) > 1:
            raise InputError("A search needs one env, since returns in different ones cannot be compared.")
        for key, found in self.space.items():
            if isinstance(found, FloatDistribution) and not self._takes_fractions(first, key, found):
                self.space[key] = IntDistribution(int(found.low), int(found.high), log=found.log)
        self.study: optuna.Study
        self.winner: Job | None = None
        self.confirmed: list[Job] = []

    def _takes_fractions(self, others: dict[str, Any], key: str, interval: FloatDistribution) -> bool:
        """Hydra's `interval(5,30)` is of floats, whatever the setting is."""
        with contextlib.suppress(InputError):
            self.composer.job(
                _text(others) | {key: repr(interval.low + min(0.5, (interval.high - interval.low) / 2))}
            )
            return True
        return False

    def _default_space(self) -> dict[str, Override]:
        agent = self.base.config["agent"]["_target_"]
        file = config_files.options("search/space").get(agent)
        if file is None:
            raise InputError(
                f"There is no default search space for agent={agent}. Sweep some keys, as in "
                f"'agent.lr=tag(log,interval(1e-5,1e-2))', or write conf/search/space/{agent}.yaml."
            )
        fixed = {line.lstrip("+~").partition("=")[0] for line in self.composer.fixed}
        lines = [f"++{key}={sweep}" for key, sweep in config_files.read(file)[1].items() if key not in fixed]
        return {override.key_or_group: override for override in self.composer.parser.parse_overrides(lines)}

    def _open_study(self) -> None:
        """The stored study of this config, space and code, or a new one."""
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        file = self.composer.sweep.study_file
        # The sweep's own lock keeps others out, and Optuna's would outlast a kill.
        storage = JournalStorage(JournalFileBackend(str(file), _NoLock()))  # type: ignore[arg-type]
        identities = self.composer.identities(self.base.config)
        names = [short_hash([each, repr(self.space), self.config.seeds]) for each in identities]
        stored = optuna.get_all_study_names(storage)
        name = next((each for each in names if f"{each}-0" in stored), names[0])
        pruner = optuna.pruners.MedianPruner(_TRIALS_BEFORE_PRUNING, n_warmup_steps=1)
        for number in itertools.count():
            self.study = optuna.create_study(
                storage=storage,
                study_name=f"{name}-{number}",
                direction="maximize",
                load_if_exists=True,
                pruner=pruner,
            )
            if own_code.unchanged(self.study.user_attrs.get("code", {})):
                break
        # A resumed study must not draw its first trials again.
        seed = (self.base.config["seed"] + len(self.study.trials)) % 2**32
        with warnings.catch_warnings(action="ignore"):
            tpe = optuna.samplers.TPESampler(
                seed=seed, n_startup_trials=5, multivariate=True, constant_liar=True
            )
        self.study.sampler = tpe if self.config.sampler == "tpe" else optuna.samplers.RandomSampler(seed)

    def _enqueue_starting_point(self) -> None:
        """The settings that the search starts from are its first trial, if they lie in the space."""
        settings, start = flatten(self.base.config), {}
        for key, distribution in self.space.items():
            value = settings.get(key)
            if isinstance(distribution, CategoricalDistribution) or not isinstance(value, int | float):
                return
            if not distribution.low <= value <= distribution.high:  # type: ignore[attr-defined]
                return
            start[key] = value
        self.study.enqueue_trial(start)

    def _jobs(self, driver: Driver, params: dict[str, Any], seeds: int, fresh: bool = False) -> list[Job]:
        base, jobs = self.base.config, []
        for index in range(seeds):
            values = _text(params) | {"seed": str((base["seed"] + index + _FRESH * fresh) % 2**32)}
            values |= {"eval.seed": str((base["eval"]["seed"] + _FRESH) % 2**28)} if fresh else {}
            jobs.append(self.composer.job(values, hidden=("eval.seed",)))
        return list(map(driver.submit, jobs))

    def _begin(self, driver: Driver, trial: optuna.Trial) -> list[_Trial]:
        try:
            return [_Trial(trial, self._jobs(driver, trial.params, self.config.seeds))]
        except InputError as error:
            log.warning("Trial %d is not a valid config. %s", trial.number, error)
            self.study.tell(trial, state=TrialState.FAIL)
            return []

    def _advance(self, driver: Driver, active: _Trial) -> bool:
        """Report a trial's progress, and prune it if that is due. Gives whether it is over."""
        trial, jobs = active.trial, active.jobs
        # Every trial has the same first seed, so those curves are the ones to compare.
        curve = list(jobs[0].evaluations.values())
        for index in range(active.reported, len(curve)):
            with warnings.catch_warnings(action="ignore"):  # A resumed trial reports its start again.
                trial.report(curve[index], index)
        fresh, active.reported = len(curve) > active.reported, len(curve)
        failed = any(job.status == "failed" for job in jobs)
        if failed or (fresh and self.config.prune and trial.should_prune()):
            for job in jobs:
                driver.prune(job)
        if any(job.status in ("queued", "running") for job in jobs):
            return False
        if jobs[0].folder.summary_file.exists() and "code" not in self.study.user_attrs:
            self.study.set_user_attr("code", jobs[0].summary()["code"])
        scores = [job.score for job in jobs if job.score is not None]
        if len(scores) == len(jobs):
            self.study.tell(trial, statistics.fmean(scores))
        else:
            self.study.tell(trial, state=TrialState.FAIL if failed else TrialState.PRUNED)
        return True

    def run(self, driver: Driver) -> None:
        self._open_study()
        if not self.study.trials:
            self._enqueue_starting_point()
        unfinished = self.study.get_trials(states=[TrialState.RUNNING])
        active = []
        for stored in unfinished:
            trial = optuna.Trial(self.study, stored._trial_id)
            if trial.params.keys() == self.space.keys():
                active += self._begin(driver, trial)
            else:
                self.study.tell(trial, state=TrialState.FAIL)
        asked = sum(trial.state != TrialState.WAITING for trial in self.study.trials)
        while active or asked < self.config.trials:
            while asked < self.config.trials and driver.has_room:
                active += self._begin(driver, self.study.ask(self.space))
                asked += 1
            if driver.busy:
                driver.step()
            active = [trial for trial in active if not self._advance(driver, trial)]
        states = Counter(trial.state.name.lower() for trial in self.study.trials)
        log.info("Trials: %s.", ", ".join(f"{count} {state}" for state, count in sorted(states.items())))
        self._confirm(driver)

    def _confirm(self, driver: Driver) -> None:
        """The best trial may have had a lucky seed, so the best few compete again on new ones."""
        complete = self.study.get_trials(states=[TrialState.COMPLETE])
        ranked = {repr(t.params): t.params for t in sorted(complete, key=lambda trial: -(trial.value or 0))}
        finalists = list(ranked.values())[: self.config.confirm]
        log.info(
            "Running the best %d trials again on %d fresh seeds.", len(finalists), self.config.confirm_seeds
        )
        groups = [self._jobs(driver, params, self.config.confirm_seeds, fresh=True) for params in finalists]
        driver.finish()
        self.confirmed = [job for jobs in groups for job in jobs]
        scores = [[job.score for job in jobs if job.score is not None] for jobs in groups]
        whole = [index for index, found in enumerate(scores) if len(found) == self.config.confirm_seeds]
        if whole:
            self.winner = self.composer.job(
                _text(finalists[max(whole, key=lambda index: iqm(scores[index]))])
            )
            self._write_winner(self.winner)

    def _write_winner(self, winner: Job) -> None:
        config = {key: v for key, v in winner.config.items() if key not in ("name", "run_dir", "tracking")}
        # The file holds every setting, so it takes none from the groups.
        content: dict[str, Any] = {"defaults": [{f"override /{kind}": None} for kind in KINDS]}
        content |= each_text(config, conceal_uri)
        text = yaml.safe_dump(content, sort_keys=False, allow_unicode=True)
        text = re.sub(r"\$\{(?!oc\.env:\w+\})", r"\\${", text)  # Only secrets are to be interpolated.
        write_atomically(self.composer.sweep.best_file, f"# @package _global_\n{text}".encode())

    def importances(self) -> dict[str, float]:
        """Each searched key's share in the differences between finished trials, where there are enough."""
        with (
            contextlib.suppress(ValueError, RuntimeError, ZeroDivisionError),
            warnings.catch_warnings(action="ignore"),
        ):
            evaluator = optuna.importance.PedAnovaImportanceEvaluator()
            found = optuna.importance.get_param_importances(self.study, evaluator=evaluator)
            return {key: float(share) for key, share in found.items()}
        return {}


class _NoLock:
    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass
