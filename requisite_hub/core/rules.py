"""How a call that has waited, such as for its server to start, learns that it must be checked again."""


class Rules:
    """Stands for everyone's rights, from one change of them to the next."""

    outdated = False


class Rerouted(Exception):
    """The rules or the namespace changed while a call waited to be sent. The guard takes it from the top."""
