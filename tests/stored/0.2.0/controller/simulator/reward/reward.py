def get_reward(data):
    return -abs(data["next_level"] - 2)
