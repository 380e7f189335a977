"""Hold the lower tank at 1 m, and pump when power is cheap."""


def get_reward(data):
    cost = (0.1 + 0.5 * data["price"][:, 0]) * data["pump"][:, 0]
    return -10 * (data["next_levels"][:, 1] - 1) ** 2 - cost
