"""How process 0 learns, by counting, that a call is stuck in all its processes."""

from __future__ import annotations

from collections.abc import Sequence

from .channel import Channel
from .messages import Census, Standstill


class Censuses:
    """Tells when nothing can run in any process, and nothing is under way that could change that.

    That holds if two censuses in a row count the same progress everywhere, and as many messages received as sent. Then
    nothing ran between the two, and in the second each process has looked at its signals once more.
    """

    def __init__(self, channel: Channel, servers: Sequence[int]) -> None:
        self._channel, self._servers = channel, servers
        self.answers: dict[int, Standstill] = {}
        self._is_open = False
        self._last_counts: object = None

    @property
    def is_answered(self) -> bool:
        return self._is_open and len(self.answers) == len(self._servers)

    def open(self, call: int) -> None:
        if not self._is_open:
            self._is_open, self.answers = True, {}
            for server in self._servers:
                self._channel.send(server, Census(call))

    def conclude(self, own: Standstill, events: int) -> list[Standstill] | None:
        """That of every process, if all stand still for good. `own` must be later than the answers.

        `events` counts the dispatches that have been handed out or have ended.
        """
        self._is_open = False
        everywhere = [own, *(self.answers[server] for server in self._servers)]
        counts = events, [(each.stall.progress, each.sent, each.received) for each in everywhere]
        is_final = counts == self._last_counts and sum(each.sent - each.received for each in everywhere) == 0
        self._last_counts = None if is_final else counts
        return everywhere if is_final else None
