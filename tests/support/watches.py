from tests.support.waiting import wait_until


def await_first_report(wire, host, path):
    """Wait until an editor's watch of `path` has begun, and a later one has reported.

    Neovim reads a file again if its watch's first report arrives in the middle of a save.
    """
    wait_until(lambda: any(call["method"] == "watch" for call in wire.call("status")["running"]))
    later = wire.send("watch", host=host, path=path)
    wire.next_data(later)
    wire.call("cancel", id=later)
