# Gymnasium's Box2D tasks. Needs the box2d extra.
defaults:
  - gymnasium
  - _self_

id: LunarLander-v3
