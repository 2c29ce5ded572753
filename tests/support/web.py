"""Servers on the loopback address, and ways to drive them."""

import os
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import uvicorn
from playwright.sync_api import expect

from taleframe.web import server
from taleframe.writers.trained import TrainedWriter

LOCAL = server.AllowedHosts.of("127.0.0.1", ())
expect.set_options(timeout=30_000)


@contextmanager
def listening(app, port=0):
    running = uvicorn.Server(uvicorn.Config(app, log_level="warning", lifespan="off"))
    with server.bind("127.0.0.1", port) as socket:
        address = f"http://127.0.0.1:{socket.getsockname()[1]}"
        (thread := threading.Thread(target=running.run, args=([socket],))).start()
        try:
            yield address
        finally:
            running.should_exit = True
            thread.join()


def eventually(look):
    for _ in range(3000):
        if found := look():
            return found
        time.sleep(0.02)
    raise AssertionError("It never happened.")


def hold_when(monkeypatch, reached):
    """Hold a trained model's story once its passages have `reached` a point, until the event is set."""
    write = TrainedWriter.write
    go_on = threading.Event()

    def slowly(writer, request, report):
        return write(
            writer,
            request,
            lambda now: (report(now), now.passages and reached(now.passages) and go_on.wait()),
        )

    monkeypatch.setattr(TrainedWriter, "write", slowly)
    return go_on


def tab_to(page, name):
    """Press Tab until the control of this name has the focus."""
    for _ in range(80):
        if page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.textContent") == name:
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"The keyboard cannot reach {name}.")


def looks_right(page, state):
    """Nothing overflows sideways. TALEFRAME_TEST_SCREENSHOTS names a folder for pictures of each state."""
    width = page.viewport_size["width"]
    if folder := os.environ.get("TALEFRAME_TEST_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{state}-{width}.png"), full_page=True)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
