import os
from datetime import date
from pathlib import Path
from unittest import mock

import pytest
from helpers import all_runs, client, rlx, small, train, write
from in_process import cli, own_plugins  # noqa: F401

from rlx.app import launch
from rlx.app.compose import compose
from rlx.app.stored import check_tracking_uri
from rlx.core import InputError
from rlx.io import secret_settings, tracking
from rlx.io.redaction import conceal, conceal_uri, redact
from rlx.io.run_folder import RunFolder
from rlx.io.sweep_folder import SweepFolder

TOKEN, PASSWORD = "hunter2-of-the-plant", "pw-of-db"
REMOTE = "env.id=odd_envs:Remote-v0", "env.kwargs.token=${oc.env:PLANT}"
DATABASE = "env.kwargs.database='db://me:${oc.env:DB}@host'"
NOTIFIER = """
import os
from datetime import date
from rlx.core import Callback, register

@register("own_notifier")
class Notifier(Callback):
    def __init__(self, config):
        super().__init__(config)
        self.headers = {"Authorization": "Bearer " + os.environ["CHAT_TOKEN"]}

    def on_start(self, run):
        assert self.headers["Authorization"] == "Bearer " + os.environ["CHAT_TOKEN"]
"""


@pytest.fixture(autouse=True)
def _environment():
    with mock.patch.dict(os.environ, PLANT=TOKEN, DB=PASSWORD, CHAT_TOKEN="chat-0123456789", COPIES="2"):
        yield


def leaks():
    files = (path for path in Path().rglob("*") if path.is_file())
    secrets = TOKEN, PASSWORD, "chat-0123456789"
    return [path for path in files if any(secret.encode() in path.read_bytes() for secret in secrets)]


@pytest.mark.usefixtures("own_plugins")
def test_secrets_are_stored_by_name_and_read_again():
    write("plugins/own_notifier.py", NOTIFIER)
    more = "env.num_envs=${oc.env:COPIES}", "name=by chat-0123456789", "callback.chat._target_=own_notifier"
    cli("train", *small("ppo", *REMOTE, DATABASE, *more, "run_dir=run"))
    stored = RunFolder.find("run").config()
    assert stored["env"]["kwargs"] == {"token": "${oc.env:PLANT}", "database": "db://me:${oc.env:DB}@host"}
    assert (stored["env"]["num_envs"], stored["name"]) == (2, "by ${oc.env:CHAT_TOKEN}")

    del os.environ["RLX_SECRETS"], os.environ["COPIES"], os.environ["DB"]
    assert "needs the environment variable DB" in cli("resume", "run", "steps=96", code=2)
    os.environ |= {"DB": PASSWORD, "CHAT_TOKEN": "the-rotated-one"}
    cli("resume", "run", "steps=96")
    del os.environ["RLX_SECRETS"], os.environ["CHAT_TOKEN"]
    cli("eval", "run")
    cli("export", "run")
    cli("record", "run", "--episodes", 1)
    assert not leaks()


def test_an_error_that_shows_a_secret_is_stored_and_printed_without_it():
    output = cli("train", *small("ppo", *REMOTE, "env.kwargs.fails=true", "log_level=debug"), code=1)
    assert "refused ${oc.env:PLANT}" in output
    assert TOKEN not in output
    assert not leaks()


def test_a_config_that_this_user_has_not_run_reads_nothing_from_the_environment():
    run = train("ppo", *REMOTE, "run_dir=run")
    config = run.config()
    config["env"]["max_episode_steps"] = 4
    config["tracking"]["tags"] = {"yours": "${oc.env:CHAT_TOKEN}"}
    run.write_config(config)
    assert "would read PLANT from your environment" in cli("resume", "run", "steps=96", code=2)
    assert "would read PLANT from your environment" in cli("eval", "run", code=2)
    cli("resume", "run", "steps=96", "--trust")
    cli("resume", "run", "steps=128")

    config["tracking"] |= {"enabled": True, "uri": "sqlite:///${oc.env:CHAT_TOKEN}.db"}
    run.write_config(config)
    assert "have not used before" in cli("sync", "run", code=2)
    assert not leaks()


@pytest.mark.parametrize(("key", "variable"), [(date(2020, 1, 1), "PLANT"), ("token", "CLÉ")])
def test_a_strangers_config_cannot_hide_what_it_reads(key, variable):
    os.environ[variable] = TOKEN
    run = RunFolder(Path())
    run.write_config({"env": {"kwargs": {key: f"${{oc.env:{variable}}}"}}})
    with pytest.raises(InputError, match=f"would read {variable}"):
        secret_settings.revealed(run, run.config(), trust=False)


def test_a_job_needs_no_tracking_password_and_is_still_trusted_on_the_driver():
    uri = "postgresql://me:${oc.env:DRIVERS_PASSWORD}@127.0.0.1/x"
    job = compose(small("ppo", *REMOTE, "steps=16", "run_dir=run"))
    job.config["tracking"] |= {"enabled": True, "uri": uri}
    run = launch.train(job, track=False)
    assert run.config()["tracking"]["uri"] == uri
    run.write_config(run.config() | {"run_dir": "/the/drivers/run"})
    assert secret_settings.revealed(run, run.config(), trust=False)["env"]["kwargs"]["token"] == TOKEN


@pytest.mark.slow
def test_a_sweep_can_be_synced_with_the_password_that_its_jobs_name():
    uri = "postgresql://me:${oc.env:DB}@127.0.0.1/x"
    rlx("sweep", *small("ppo", "steps=16", f"tracking.uri={uri}", "sweep_dir=sweep"))
    assert SweepFolder(Path("sweep")).config()["tracking"]["uri"] == uri
    check_tracking_uri(uri, "")
    assert not leaks()


@pytest.mark.parametrize(
    ("variable", "value", "setting", "secret"),
    [
        ("HF_TOKEN", "abc", "name", True),
        ("AWS_SECRET_ACCESS_KEY", "abc", "name", True),
        ("PGPASSWORD", "abc", "name", True),
        ("SOME", "abc", "env.kwargs.api_key", True),
        ("SOME", "db://me:abc@host", "name", True),
        ("SOME", "db://host", "name", False),
        ("TOKEN_FILE", "abc", "name", False),
        ("TOKENIZERS_PARALLELISM", "abc", "name", False),
        ("MONKEY", "abc", "env.kwargs.passes", False),
    ],
)
def test_which_variables_are_secrets(variable, value, setting, secret):
    os.environ[variable] = value
    compose([f"{setting}=${{oc.env:{variable}}}"])
    assert conceal(f"{value} abcd") == (f"${{oc.env:{variable}}} abcd" if secret else f"{value} abcd")


def test_a_tracking_uri_keeps_only_the_credentials_that_it_can_name():
    os.environ["SERVER_PASSWORD"] = "p@ss/word"
    given = "postgresql://me:p@ss/word@host/x?token=literal"
    assert conceal_uri(given) == "postgresql://me:${oc.env:SERVER_PASSWORD}@host/x?"
    assert tracking.choose_uri(conceal_uri(given)) == "postgresql://me:p@ss/word@host/x?"
    assert conceal_uri("postgresql://me:other@host/x") == "postgresql://host/x"
    assert redact("GET /p%40ss%2Fword") == "GET /${oc.env:SERVER_PASSWORD}"


@pytest.mark.slow
def test_a_tracked_search_keeps_no_secret():
    settings = small("ppo", *REMOTE, DATABASE, "tracking.enabled=true", "tracking.tags.who=${oc.env:PLANT}")
    search = "search=tpe", "search.trials=1", "search.seeds=1", "search.confirm_seeds=1", "sweep_dir=sweep"
    assert TOKEN not in rlx("sweep", *settings, *search, f"name=by {TOKEN}")
    cli("train", "experiment=sweep/best.yaml", "tracking.enabled=false")
    tokens = {run.data.params.get("env.kwargs.token") for run in all_runs(client())}
    assert tokens == {"${oc.env:PLANT}", None}
    assert not leaks()


@pytest.mark.slow
def test_another_launcher_stores_no_secret_that_the_shell_has_expanded():
    given = f"env.kwargs.token={TOKEN}", f"env.kwargs.database='db://me:{PASSWORD}@host'", f"name=by {TOKEN}"
    settings = small("ppo", REMOTE[0], *given, "steps=16", "hydra/launcher=submitit_local", "sweep_dir=sweep")
    assert TOKEN not in rlx("sweep", *settings, env={"RLX_SECRETS": "PLANT,DB"})
    assert list(Path("sweep").rglob("*.pkl"))
    assert not leaks()
