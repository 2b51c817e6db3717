"""Forgetting what was known of a container's files once another has taken its name."""

import time
from contextlib import suppress

from farhand.daemon.hosts.link import Link
from farhand.daemon.mutations.fences import Fences
from farhand.daemon.mutations.journal import Journal
from farhand.protocol.errors import FarhandError

# Which container an endpoint last led to is kept among the seen versions, under a name that no
# client can have, so that it lasts as long as they do.
_KEEPER = b"\xff"


def note_entry(journal: Journal, fences: Fences, endpoint: str, instance: str, link: Link) -> None:
    """What lies on a volume is still the same file, and keeps its versions and its fences."""
    place, token = endpoint.encode(errors="surrogatepass"), instance.encode(errors="replace")
    with suppress(FarhandError):  # a journal that cannot be used refuses every change anyway
        before = journal.execute(
            "SELECT version FROM memory WHERE client = ? AND endpoint = ?", (_KEEPER, place)
        )
        if before not in ([], [(token,)]) and link.view is not None:
            survives = link.view.outlives_container
            for fence in list(fences.active.values()):
                if fence.entry.endpoint == endpoint and not any(map(survives, fence.entry.paths)):
                    fences.give_up(fence, "its container has been replaced since")
            for lasting in (True, False):
                query = "SELECT client, file FROM memory WHERE endpoint = ?"
                for client, file in journal.execute(query, (place,), lasting=lasting):
                    if not survives(file.decode(errors="surrogatepass").rstrip("\0")):
                        journal.execute(
                            "DELETE FROM memory WHERE client = ? AND endpoint = ? AND file = ?",
                            (client, place, file),
                            lasting=lasting,
                        )
        journal.execute(
            "REPLACE INTO memory VALUES (?, ?, ?, ?, 0, 0, ?, NULL)",
            (_KEEPER, place, b"", token, time.time()),
        )
