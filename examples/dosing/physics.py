"""What is known of the dosing line."""


def arriving_dose(data):
    """What was pumped three steps ago reaches the tank now, thinned by the flow."""
    return 10 * data["ts_pump"][:, :1] * data["strength"] / data["flow"]
