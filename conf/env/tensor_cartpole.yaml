defaults:
  - tensor

id: CartPole-v1
