metadata:
  graph:
    pump: [levels, demand, price]
    valve: [levels, demand, price]
    transfer: [levels, valve]
    next_levels: [levels, pump, transfer, demand]
  columns:
  - upper_m: {dim: levels, type: continuous, min: 0, max: 3}
  - lower_m: {dim: levels, type: continuous, min: 0, max: 2}
  - demand_m: {dim: demand, type: continuous}
  - peak_tariff: {dim: price, type: category, values: [0, 1]}
  - pump_share: {dim: pump, type: continuous, min: 0, max: 1}
  - valve_opening: {dim: valve, type: discrete, min: 0, max: 1, num: 5}
  - transfer_m: {dim: transfer, type: continuous, min: 0}
