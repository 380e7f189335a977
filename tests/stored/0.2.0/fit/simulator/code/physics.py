def balance(data):
    return data["level"] - data["outflow"] + 0.1 + 0.2 * data["rain"]
