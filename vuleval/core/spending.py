"""What a command may spend on paid replies, and what a run would cost."""

import threading
from dataclasses import dataclass

from vuleval.core.errors import VulevalError


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 1 or not amount else f"${amount:.6f}".rstrip("0").ljust(5, "0")


@dataclass(frozen=True)
class Estimate:
    """What is left to ask. `most_cost` takes every reply at its longest, and is None without prices."""

    requests: int
    cached: int
    prompt_tokens: int
    most_output_tokens: int
    most_cost: float | None
    likely_cost: float | None = None


class Budget:
    """One command's dollars. A request holds the most that it could cost until its real cost is known."""

    def __init__(self, limit: float | None = None) -> None:
        self.limit = limit
        self.spent = 0.0
        self._held: list[float] = []
        self._changed = threading.Condition()

    def hold(self, most: float, reserve: float | None = None) -> None:
        """Waits for requests in flight if they may leave room, and raises if there is none.

        A larger `reserve` is held in place of `most`, and must fit only beside other requests. So near the limit,
        requests of uncertain cost go one at a time.
        """
        reserve = reserve or most
        with self._changed:
            while self.limit is not None and self.spent + sum(self._held) + reserve > self.limit:
                if self.spent + most > self.limit:
                    remedy = "the same command goes on from there, and may spend as much again"
                    if most > self.limit:
                        remedy = "to go on, raise --max-cost or lower max_new_tokens"
                    raise VulevalError(
                        f"stopped at --max-cost {dollars(self.limit)}, as the next request could cost "
                        f"{dollars(most)}. The replies so far are kept; {remedy}."
                    )
                if not self._held:
                    break
                self._changed.wait()
            self._held.append(reserve)

    def settle(self, held: float, cost: float) -> None:
        with self._changed:
            self._held.remove(held)
            self.spent += cost
            self._changed.notify_all()
