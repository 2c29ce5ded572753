"""The storytelling page and the rating page. FastAPI is imported only when one is served."""

import os
import re
import secrets
from collections.abc import Iterable

from taleframe.errors import TaleframeError
from taleframe.files import StrPath, user_path

SHIPPED = ("vlm", "prefix", "tarn")


def serve(
    models: Iterable[StrPath] = SHIPPED,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    allow_hosts: Iterable[str] = (),
    token: str | None = None,
    device: str = "auto",
    precision: str = "auto",
    base: StrPath | None = None,
) -> None:
    """Serve the storytelling page and its API until interrupted. The first model is loaded at once.

    Opened to a network, by `host` or by a proxy's name in `allow_hosts`, it needs a token: `token`, else
    the variable TALEFRAME_TOKEN, else a random one.
    """
    from taleframe.web import server, telling

    hosts = server.AllowedHosts.of(host, allow_hosts)
    token = token or os.environ.get("TALEFRAME_TOKEN") or (secrets.token_urlsafe(18) if hosts.open else "")
    if token and not re.fullmatch(r"[A-Za-z0-9_-]{16,}", token):
        raise TaleframeError("A token needs 16 or more letters, digits, - and _. Give another.")
    listed = [models] if isinstance(models, str | os.PathLike) else list(models)
    with (
        server.bind(host, port) as socket,
        telling.opened(listed, hosts, token, device, precision, base) as app,
    ):
        server.run(app, socket, {"The page is at": f"/?token={token}" if token else "/"})


def serve_study(
    study: StrPath,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    allow_hosts: Iterable[str] = (),
    patience: float = 30,
) -> None:
    """Serve a study to its raters until interrupted.

    When no place is free, a rater who has been away for `patience` minutes loses theirs to a newcomer.
    """
    from taleframe.study.folder import Study
    from taleframe.web import rating, server

    if not patience > 0:
        raise TaleframeError("The patience must be over 0 minutes.")
    folder = user_path(study)
    hosts = server.AllowedHosts.of(host, allow_hosts)
    with server.bind(host, port) as socket, rating.opened(folder, hosts, 60 * patience) as app:
        progress = f"/progress?token={Study.open(folder).token}"
        server.run(app, socket, {"Raters go to": "/", "Your progress view is at": progress})
