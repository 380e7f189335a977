"""`rlx describe`, profiles, TensorBoard events, selected metrics and videos."""

import gzip
import json
import re
import time
from pathlib import Path

import gymnasium as gym
import imageio_ffmpeg
import numpy as np
import pytest
from helpers import PROBES, all_runs, client, small, train
from in_process import cli
from tensorboard.backend.event_processing.event_file_loader import EventFileLoader

from rlx.engine.checkpoints import Checkpoints
from rlx.testing.contract import same_weights, untimed_metrics
from rlx.testing.probes import Constant


def test_describe_counts_what_a_run_would_build_and_writes_nothing():
    shown = " ".join(cli("describe", *small("ppo", "env.id=CartPole-v1", "network=mlp")).split())
    actor, critic = (4 + 1) * 16 + (16 + 1) * 2, (4 + 1) * 16 + 16 + 1
    assert f"{actor + critic} parameters, of which {actor + critic} are trained" in shown
    assert re.search(r"obs box \[4\] float32.*action discrete \[\] int64, 0 to 1", shown)
    assert re.search(
        r"actor\S+ Linear \[16\] 80 .*actor\S+ Linear \[2\] 34 .*critic\S+ Linear \[1\] 17", shown
    )
    camera = ("env.id=odd_envs:Spaces-v0", "env.kwargs.obs=camera", "memory.capacity=1e4", "steps=1e6")
    shown = cli("describe", *small("dqn", *camera))
    assert "Conv2d" in shown
    assert float(re.search(r"when full +([\d.]+) MB", shown)[1]) >= 1e4 * 16 * 16 / 1e6
    assert "Linear" in cli("describe", "agent=sb3_ppo")
    assert not list(Path().iterdir())


class Quoted(Constant):
    def __init__(self):
        super().__init__()
        self.observation_space = gym.spaces.Dict({'a"]<b>': self.observation_space})

    def reset(self, **options):
        return {'a"]<b>': super().reset(**options)[0]}, {}

    def step(self, action):
        return self.reset()[0], 1.0, True, False, {}


class Slow(Constant):
    def step(self, action):
        time.sleep(0.005)
        return super().step(action)


class Lamp(Constant):
    """Its picture, of odd sides, gets brighter at each step."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, render_mode=None):
        super().__init__()
        self.render_mode = render_mode

    def reset(self, **options):
        self.level = 0
        return super().reset(**options)

    def step(self, action):
        self.level += 50
        return super().step(action)

    def render(self):
        return np.full((21, 33, 3), self.level, np.uint8)


for cls in (Quoted, Slow, Lamp):
    gym.register(f"{cls.__name__}-v0", cls, max_episode_steps=5)


def test_the_flowchart_follows_the_tensors_and_escapes_names():
    chart = cli("describe", "--mermaid", *small("ppo", "env.id=Quoted-v0", "network=mlp"))
    assert chart.startswith("flowchart TD") and "obs.a#34;]#60;b#62;" in chart
    labels = dict(re.findall(r'(\w+)\[/?"([^"]*)"', chart))
    sources = {target: source for source, target in re.findall(r"(\w+) --> (\w+)", chart)}

    def weighted_layers_before(node):
        own = [labels[node].partition("<")[0]] if "Linear" in labels.get(node, "") else []
        return own if node == "env" else weighted_layers_before(sources[node]) + own

    assert weighted_layers_before("action0") == ["Linear [16]", "Linear [2]"]
    value = next(node for node, label in labels.items() if label.startswith("Linear [1]<"))
    assert weighted_layers_before(value) == ["Linear [16]", "Linear [1]"]


def test_a_profile_splits_the_time_and_changes_no_result():
    settings = ("env.id=Slow-v0", "steps=208", "eval.every=208")
    plain, run = train("dqn", *settings), train("dqn", *settings, "profile=true")
    assert same_weights(run, plain)
    assert untimed_metrics(run) == untimed_metrics(plain)
    assert not plain.profile.exists()
    seconds = json.loads((run.profile / "time.json").read_text())
    assert list(seconds) == ["env", "acting", "memory", "update", "evaluation", "checkpoints", "other"]
    assert min(seconds.values()) > 0
    assert seconds["env"] >= 208 * 0.005 and seconds["evaluation"] >= 10 * 0.005
    trace = json.loads(gzip.decompress((run.profile / "trace.json.gz").read_bytes()))
    names = [event["name"] for event in trace["traceEvents"]]
    assert (names.count("env"), names.count("update"), "aten::addmm" in names) == (10 * 16, 10, True)


def test_tensorboard_gets_each_selected_step_once(capsys):
    chosen = ("tracking.tensorboard=true", "tracking.metrics=[eval/ret*,loss/total,typo]")
    run = train("ppo", *chosen, "log_every=16", "checkpoint.every=32")
    assert "'typo', which matched no metric" in capsys.readouterr().out
    Checkpoints(run.checkpoints).drop_after(32)
    run.update_summary(status="running")
    cli("resume", run.path)
    events = (event for file in run.events.iterdir() for event in EventFileLoader(str(file)).Load())
    found = [
        (each.step, value.tag, value.tensor.float_val[0]) for each in events for value in each.summary.value
    ]
    rows, names = untimed_metrics(run), ("eval/return", "loss/total")
    assert sorted(found) == [
        (row["step"], key, np.float32(row[key])) for row in rows for key in names if key in row
    ]
    assert len(found) == 6 and "loss/value" in rows[0]


def test_a_video_shows_each_step():
    train("ppo", "env.id=Lamp-v0")
    first = json.loads(cli("eval", "latest", "--video", "--episodes", "2", "--json").splitlines()[-1])[
        "video"
    ]
    facts, *frames = imageio_ffmpeg.read_frames(first)
    assert (facts["size"], facts["fps"]) == ((34, 22), 10)
    brightness = [np.frombuffer(frame, np.uint8).mean() for frame in frames]
    np.testing.assert_allclose(brightness, [0, 50, 100, 150, 200] * 2, atol=4)
    with pytest.warns(UserWarning, match="render_mode"):
        assert "cannot be filmed" in cli("eval", "latest", "--video", f"env.id={PROBES}:Constant-v0", code=2)


@pytest.mark.slow
def test_videos_and_the_selected_metrics_go_to_mlflow():
    run = train("ppo", "env.id=Lamp-v0", "tracking.metrics=eval/*")
    cli("eval", "latest", "--video")
    config = run.config()
    run.write_config(config | {"tracking": config["tracking"] | {"enabled": True}})
    assert "step-64-2.mp4" in cli("eval", "latest", "--video")
    store = client()
    [record] = all_runs(store)
    sent = [each.path for each in store.list_artifacts(record.info.run_id, "videos")]
    assert sorted(sent) == ["videos/step-64-2.mp4", "videos/step-64.mp4"]
    assert record.data.metrics.keys() == {"eval/return", "eval/length", "eval_return_mean"}
