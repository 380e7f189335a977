# Gymnasium's MuJoCo tasks. Needs the mujoco extra.
defaults:
  - gymnasium
  - _self_

id: HalfCheetah-v5
