"""Services whose answer may wait, without blocking the executor meanwhile."""

import contextlib
from collections.abc import Awaitable, Callable
from typing import Any

from rclpy.exceptions import InvalidHandle
from rclpy.node import Node


def create_async_service(
    node: Node, kind: Any, name: str, callback: Callable[[Any, Any], Awaitable], **options: Any
) -> Any:
    """As `node.create_service`, for a callback that is a coroutine function.

    Jazzy's EventsExecutor does not await a callback, but it does run tasks. So the service's own
    callback only passes the request on to `send_response`, which is the first place that knows
    whom to answer, and that starts a task.
    """
    service: Any = node.create_service(kind, name, lambda *exchange: exchange, **options)
    send_response = service.send_response

    def answer_in_a_task(exchange: tuple[Any, Any], client: Any) -> None:
        async def answer() -> None:
            response = await callback(*exchange)
            with contextlib.suppress(InvalidHandle):  # the node was deactivated meanwhile
                send_response(response, client)

        assert node.executor is not None
        node.executor.create_task(answer)

    service.send_response = answer_in_a_task
    return service
