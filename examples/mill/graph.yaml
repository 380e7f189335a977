metadata:
  graph:
    feed: [load, fineness, hardness]
    speed: [load, fineness, hardness]
    next_load: [load, feed, speed, hardness]
    next_fineness: [fineness, load, speed, hardness]
  columns:
  - load_t: {dim: load, type: continuous, min: 0}
  - fineness_pct: {dim: fineness, type: continuous}
  - work_index: {dim: hardness, type: continuous}
  - feed_t: {dim: feed, type: continuous, min: 0, max: 4}
  - gear: {dim: speed, type: category, values: [0, 1]}
data:
  trajectory: shift
