"""Keeps one caller or server from taking all of something that the hub has only so much of."""

from requisite_hub.errors import LimitError


def share_of(limit: int) -> int:
    """Returns how much of a limit one caller may take: three quarters."""
    return max(limit * 3 // 4, 1)


def server_share_of(limit: int) -> int:
    """Returns how much one server or tool may take. It is more than a caller's, or one caller could shut out all."""
    return max(limit * 7 // 8, 1)


class Shares:
    """Counts what each holder has taken. A holder who has nothing takes no memory."""

    __slots__ = ("_held", "_holder_kind", "_setting", "_share_of", "_what", "total")

    def __init__(self, what: str, setting: str | None, holder_kind: str = "caller") -> None:
        """For the refusal: `what` is such as "calls in flight", and `setting` such as "limits.calls_in_flight"."""
        self._what = what
        self._setting = setting
        self._holder_kind = holder_kind
        self._share_of = share_of if holder_kind == "caller" else server_share_of
        self._held: dict[str, int] = {}
        self.total = 0

    def held_by(self, holder: str) -> int:
        return self._held.get(holder, 0)

    def take(self, holder: str, limit: int, *, alone: bool = False) -> None:
        """Takes one, or raises `LimitError`. A holder who is `alone` on the hub may have the whole limit."""
        held = self._held.get(holder, 0)
        if self.total >= limit or (not alone and held >= self._share_of(limit)):
            raise self.refusal(holder, limit)
        self._held[holder] = held + 1
        self.total += 1

    def is_full(self, holder: str, limit: int, *, alone: bool = False) -> bool:
        return self.total >= limit or (not alone and self.held_by(holder) >= self._share_of(limit))

    def add(self, holder: str, amount: int) -> None:
        """Counts what the holder has already, whatever the limit."""
        self._held[holder] = self.held_by(holder) + amount
        self.total += amount

    def give_back(self, holder: str, amount: int = 1) -> None:
        self.total -= amount
        if left := self._held[holder] - amount:
            self._held[holder] = left
        else:
            del self._held[holder]

    def refusal(self, holder: str, limit: int) -> LimitError:
        if self.total >= limit:
            fact = f"The hub has {self.total} {self._what}, which is its limit."
        else:
            who = f"{self._holder_kind.capitalize()} '{holder}'"
            fact = f"{who} has {self.held_by(holder)} {self._what}, which is one {self._holder_kind}'s share."
        advice = f"Try again, or raise {self._setting}." if self._setting else "Try again when some have ended."
        return LimitError(f"{fact} {advice}")
