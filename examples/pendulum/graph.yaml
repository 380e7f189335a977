metadata:
  graph:
    action: [states]
    next_states: [states, action]
  columns:
  - cos: {dim: states, type: continuous, min: -1, max: 1}
  - sin: {dim: states, type: continuous, min: -1, max: 1}
  - speed: {dim: states, type: continuous, min: -8, max: 8}
  - torque: {dim: action, type: continuous, min: -2, max: 2}
