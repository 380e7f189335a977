# ViZDoom's scenarios, with a small grey screen. Needs the vizdoom extra.
defaults:
  - gymnasium
  - _self_

id: VizdoomBasic-v1
kwargs:
  frame_skip: 4  # quicker than action_repeat, since the skipped frames are not drawn
  screen_resolution: RES_160X120
action_mask: null
preprocess:
  obs.screen: [grayscale, {resize: [60, 80]}]
