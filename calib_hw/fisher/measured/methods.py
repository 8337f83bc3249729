"""The methods of a ``[fisher]`` job, by name."""

# The fewest shots at a setting that are analysed: one for each batch of a randomised measurement.
MIN_SHOTS = 20
# Of random directions or axes. More lower the luck of the draw, and each is a further setting to run.
DEFAULT_SAMPLES = 100
MAX_SAMPLES = 2000

OVERLAPS = {
    "compute_and_reverse": "Compute-and-reverse",
    "swap_test": "SWAP test",
    "bell_test": "Bell-basis test",
}
_RULES = {"": "", ".parameter_shift": ", parameter shift", ".direction": ", one direction", ".spsa": ", SPSA"}

# An overlap circuit's name alone means its sweep, which has neither a step nor a noise floor.
METHODS = {
    "sweep": "Classical information, sweep",
    **OVERLAPS,
    "parameter_shift": "Classical information, parameter shift",
    "finite_difference": "Classical information, finite difference",
    "generator_variance": "Generator variance",
    "randomised": "Randomised measurements, F₁",
    "squeezing": "Spin squeezing",
    **{name + rule: title + words for name, title in OVERLAPS.items() for rule, words in _RULES.items()},
}

# Some methods give a second value.
TITLES = {
    **METHODS,
    **{f"{name}.mitigated": f"{title}, readout undone" for name, title in METHODS.items()},
    "randomised.f0": "Randomised measurements, F₀",
}
