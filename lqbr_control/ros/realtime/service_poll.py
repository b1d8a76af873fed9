"""Keeps up with another node's state by asking for it, without ever waiting for the answer."""

import math
import time
from collections.abc import Callable
from typing import Any

from lqbr_control.ros.common.node import LqbrNode

ANSWER_LIFETIME = 3.0  # s for which an answer is trusted


class ServicePoll:
    """Asks a service again and again, and drops a request that went unanswered."""

    def __init__(self, node: LqbrNode, client: Any, request: Any, take: Callable) -> None:
        self._client, self._request, self._take = client, request, take
        self._pending: Any = None
        self._asked = self._answered = -math.inf
        node.on_stop(lambda: node.destroy_client(client))

    @property
    def is_fresh(self) -> bool:
        return time.monotonic() - self._answered < ANSWER_LIFETIME

    def ask(self) -> None:
        if time.monotonic() - self._asked > ANSWER_LIFETIME / 3:
            self.cancel()
        if self._pending is None and self._client.service_is_ready():
            self._pending, self._asked = self._client.call_async(self._request), time.monotonic()
            self._pending.add_done_callback(self._on_answer)

    def cancel(self) -> None:
        if self._pending is not None:
            self._client.remove_pending_request(self._pending)
        self._pending = None

    def _on_answer(self, future: Any) -> None:
        if future is self._pending:
            self._pending, self._answered = None, time.monotonic()
            self._take(future.result())
