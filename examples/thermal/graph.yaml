metadata:
  graph:
    heater: [temperature, outside]
    next_temperature: [temperature, heater, outside]
  columns:
  - room_c: {dim: temperature, type: continuous}
  - radiator_c: {dim: temperature, type: continuous}
  - outside_c: {dim: outside, type: continuous}
  - power: {dim: heater, type: continuous, min: 0, max: 1}
data:
  time: time
