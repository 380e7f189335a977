"""An environment for each peer, from PyPI."""

import functools
import json
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

REQUIREMENTS = {
    "sb3": ["stable-baselines3", "sb3-contrib", "gymnasium[mujoco]", "ale-py", "opencv-python-headless"],
    "sbx": ["sbx-rl", "gymnasium[mujoco]"],
    "rejax": ["rejax", "gymnax==0.0.9"],
}
# These see the packages of the current environment, so they have rlx's own torch and envs.
_BORROWERS = "sb3", "sbx"
_VERSIONS = """
import importlib.metadata, json, sys
print(json.dumps({name: importlib.metadata.version(name) for name in sys.argv[1:]}))
"""
_NOTED = {"sb3": ["stable-baselines3", "sb3-contrib"], "sbx": ["sbx-rl", "jax"], "rejax": ["rejax", "jax"]}


def python(folder: Path, side: str) -> Path:
    """The interpreter for a side. A peer's environment is made on first use."""
    if side not in REQUIREMENTS:
        return Path(sys.executable)
    home = folder / side
    interpreter, record = home / "bin" / "python", home / "requirements.txt"
    wanted = "\n".join(REQUIREMENTS[side])
    if not record.exists() or record.read_text() != wanted:
        print(f"Installing {side} in {home}", file=sys.stderr)
        venv.create(home, symlinks=True, with_pip=True)
        if side in _BORROWERS:
            packages = sysconfig.get_path("purelib", "venv", {"base": home})
            Path(packages, "borrowed.pth").write_text(sysconfig.get_path("purelib"))
        subprocess.run([interpreter, "-m", "pip", "install", "--quiet", *REQUIREMENTS[side]], check=True)
        record.write_text(wanted)
    return interpreter


@functools.cache
def versions(folder: Path, side: str) -> dict[str, str]:
    names = _NOTED.get(side, ["rlx", "torch", "gymnasium"])
    return json.loads(subprocess.check_output([python(folder, side), "-c", _VERSIONS, *names]))
