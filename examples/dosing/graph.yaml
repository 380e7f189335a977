metadata:
  graph:
    pump: [chlorine, flow, strength, ts_pump]
    dose: [ts_pump, strength, flow]
    next_chlorine: [chlorine, dose, flow]
  columns:
  - chlorine_mg_l: {dim: chlorine, type: continuous, min: 0}
  - flow_m3_h: {dim: flow, type: continuous}
  - stock_strength: {dim: strength, type: continuous, min: 0.5, max: 2}
  - pump_speed: {dim: pump, type: category, values: [0, 1, 2]}
  - dose_mg_l: {dim: dose, type: continuous, min: 0}
  expert_functions:
    dose: {node_function: physics.arriving_dose}
  tunable: [strength]
  nodes:
    pump: {ts: 4, ts_length: 3}  # the three speeds before this one, which are still in the pipe
data:
  trajectory: batch
