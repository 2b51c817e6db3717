"""Running trio and asyncio in one thread, since the daemon uses trio and asyncssh needs asyncio."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import trio


def run(main: Callable[[], Awaitable[None]]) -> None:
    """Run `main` under trio, as a guest of asyncio's loop."""

    async def host() -> None:
        loop = asyncio.get_running_loop()
        done: asyncio.Future[Any] = loop.create_future()
        trio.lowlevel.start_guest_run(
            main,
            run_sync_soon_threadsafe=loop.call_soon_threadsafe,
            run_sync_soon_not_threadsafe=loop.call_soon,
            done_callback=done.set_result,
        )
        (await done).unwrap()

    asyncio.run(host())
