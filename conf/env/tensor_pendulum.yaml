defaults:
  - tensor

id: Pendulum-v1
