"""Hold the room at 21 degrees, and pay for the heat."""


def get_reward(data):
    return -((data["next_temperature"][:, 0] - 21) ** 2) - 0.2 * data["heater"][:, 0]
