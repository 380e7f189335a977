"""Hold the chlorine at 1 mg/l, and pay for the stock that is pumped."""


def get_reward(data):
    return -10 * (data["next_chlorine"] - 1) ** 2 - 0.05 * data["pump"] * data["strength"]
