"""Feed as much ore as can be ground to a fineness of 70%, and pay for the high gear."""


def get_reward(data):
    coarse = (70 - data["next_fineness"]).clamp(min=0)
    return data["feed"] - 0.05 * coarse**2 - 0.4 * data["speed"]
