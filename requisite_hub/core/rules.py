"""How a request that has waited, such as for its server to start, learns that it must be checked again."""


class Rerouted(Exception):
    """The rules or the namespace changed while a request waited to be sent. It is taken from the top."""


class Rules:
    """Stands for everyone's rights, from one change of them to the next."""

    outdated = False

    def confirm(self) -> None:
        """Raises `Rerouted` if they have changed."""
        if self.outdated:
            raise Rerouted
