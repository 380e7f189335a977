"""What ViZDoom's Gymnasium envs need around them. Each runs the game's engine as a process of its own."""

import contextlib
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import gymnasium as gym
from rlx.plugins.envs import doom_guard


class Doom(gym.Wrapper):
    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        doom: Any = env.unwrapped
        self._game = doom.game
        self.metadata = env.metadata | {"render_fps": self._game.get_ticrate() / doom.frame_skip}
        self._guard: subprocess.Popen[str] | None = None

    def _start(self) -> None:
        game, folder = self._game, Path(tempfile.mkdtemp(prefix="rlx-doom-"))
        self._guard = subprocess.Popen(
            [sys.executable, "-P", doom_guard.__file__, folder],
            stdin=subprocess.PIPE,
            text=True,
            cwd=folder,
            start_new_session=True,
        )
        for kind in ("scenario", "game", "config"):
            if (path := Path(getattr(game, f"get_doom_{kind}_path")())).is_file():
                getattr(game, f"set_doom_{kind}_path")(str(path.absolute()))
        # The engine inherits both: it writes files where it starts, and must outlive a Ctrl-C for the
        # sake of the last checkpoint.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
        try:
            with contextlib.chdir(folder):
                game.init()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
        print(game.get_instance_id(), file=self._guard.stdin, flush=True)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        # Started first, since a seed gives another episode when it also starts the engine.
        if not self._game.is_running():
            self._start()
        self._latest, info = self.env.reset(seed=seed, options=options)
        return self._latest, info

    def step(self, action: Any) -> Any:
        obs, reward, terminated, truncated, info = self.env.step(action)
        # ViZDoom reports its time limit as an ending too, with a black screen that has no value to learn.
        if truncated and self._game.is_episode_timeout_reached() and not self._game.is_player_dead():
            obs, terminated = self._latest, False
        self._latest = obs
        return obs, reward, terminated, truncated, info

    def close(self) -> None:
        self.env.close()
        if self._guard:
            self._guard.communicate()
            self._guard = None
