"""Talking to an OpenAI-compatible server: the key, one exchange, retries, and its errors."""

import json
import math
import os
import re
import sys
import time
from collections.abc import Callable, Collection
from concurrent.futures import wait
from email.utils import mktime_tz, parsedate_tz
from typing import TYPE_CHECKING, Any

from taleframe.errors import TaleframeError, a_few
from taleframe.progress import log
from taleframe.text import one_line
from taleframe.writers.server.reply import Reply

if TYPE_CHECKING:
    import httpx2

KEY = "TALEFRAME_API_KEY"
TIMEOUT = "TALEFRAME_TIMEOUT"

DEFAULT_TIMEOUT = 600.0  # seconds with no new text; a large model on a CPU takes minutes to read photos
CONNECT_TIMEOUT = 15.0
PAUSES = (1.0, 3.0, 9.0)  # seconds before each retry
LOADING_PAUSES = (1.0, 2.0, 4.0, 8.0) + (15.0,) * 11  # three minutes in all
LONGEST_PAUSE = 60.0  # a longer Retry-After is reported instead
MOST_CHARACTERS = 200_000  # of one reply, with its thinking
MOST_BYTES = 64 * 2**20  # each token comes in an event of a few hundred bytes
POLL = 0.05

# Servers share no error codes, so these are the words of Ollama, LM Studio, llama.cpp and vLLM.
_TOO_LARGE = re.compile(
    r"context[ _](?:length|size|window)|maximum model length|too many (?:images|tokens)"
    r"|at most [1-9]\d* image|only supports (?:one|a single) image"
)
_TEXT_ONLY = re.compile(
    r"not support (?:image|multimodal|vision)|image input|not a multimodal|at most 0 image"
    r"|image_url\W+(?:is only|expected)"
)
_NO_MODEL = re.compile(r"model\b.*(?:not found|not exist)|model_not_found|invalid model|no models loaded")
_NO_SCHEMA = re.compile(r"response_format|schema|grammar|structured output")

Watch = Callable[[str], None]  # takes the reply so far, many times a second, and may raise to stop it


class TooLargeError(TaleframeError):
    """The server cannot take this many photos in one request."""


class _ResponseError(Exception):
    """A server's refusal or failure. The status is 0 for a broken connection, and 200 within a reply."""

    def __init__(self, status: int, message: str = "", retry_after: float | None = None) -> None:
        super().__init__(status)
        self.status = status
        self.message = message
        self.retry_after = retry_after
        self.loading = status == 503 and self.says("loading model")

    def says(self, pattern: str | re.Pattern[str]) -> bool:
        """Return whether the message, in lower case, matches a pattern."""
        return bool(re.search(pattern, self.message.lower()))


class Client:
    """One server. It holds no connection and no key between requests, so it can be copied."""

    def __init__(self, url: str, *, use_proxy: bool) -> None:
        self.url = url
        self._use_proxy = use_proxy
        self._refused: set[str] = set()  # the fields of a request that this server does not take
        _key()  # a mistake in either variable is reported before any work is done
        _timeout()

    def models(self, watch: Watch) -> tuple[str, ...]:
        """Return the names of the server's models, or none if it does not list them."""
        pauses = iter(LOADING_PAUSES)
        while True:
            try:
                return self._exchange(None, watch).models
            except _ResponseError as error:
                if error.status == 401:
                    raise self._explain(error, "", watch) from None
                if not error.loading or (pause := next(pauses, None)) is None:
                    return ()
            _pause(pause, watch)

    def chat(self, body: dict[str, Any], optional: Collection[str], watch: Watch) -> Reply:
        """Return a finished reply. A field of `body` that is `optional` is dropped if it is refused."""
        refused = self._refused & set(optional)
        pauses = iter(PAUSES)
        loading_pauses = iter(LOADING_PAUSES)
        while True:
            try:
                sent = {name: value for name, value in body.items() if name not in refused}
                reply = self._exchange(sent | {"stream": True}, watch)
                break
            except _ResponseError as error:
                if field := _refused_field(error, [name for name in optional if name in sent]):
                    refused.add(field)
                    continue
                pause = next(loading_pauses if error.loading else pauses, None)
                if pause is None or not _may_pass(error):
                    raise self._explain(error, body["model"], watch) from None
                _pause(max(pause, error.retry_after or 0), watch)
        for field in sorted(refused - self._refused):
            log.info("The server refused `%s` in a request, so it is left out.", field)
        self._refused |= refused
        return reply

    def _exchange(self, body: dict[str, Any] | None, watch: Watch) -> Reply:
        """Send `body`, or ask for the models if it is None, and call `watch` until the reply is whole.

        The request runs on an event loop in another thread, since a blocking read cannot be cancelled.
        """
        from anyio.from_thread import start_blocking_portal

        _import_openai()
        reply = Reply()
        responses: list[httpx2.Response] = []
        timeout = _timeout()
        heard = 0
        deadline = time.monotonic() + timeout
        watch("")
        # An error that leaves this block cancels the request, which closes its connection.
        with start_blocking_portal() as portal:
            request = portal.start_task_soon(self._send, body, reply, responses)
            while True:
                finished = wait([request], POLL).done
                received = sum(response.num_bytes_downloaded for response in responses)
                if reply.characters > MOST_CHARACTERS or received > MOST_BYTES:
                    raise TaleframeError(f"The reply from {self.url} is far too long. Use another `model`.")
                watch(reply.text)
                if finished:
                    request.result()
                    return reply
                if reply.characters > heard:  # not bytes, which a server sends just to keep a stream open
                    heard = reply.characters
                    deadline = time.monotonic() + timeout
                elif time.monotonic() > deadline:
                    raise TaleframeError(
                        f"The server at {self.url} wrote nothing for {timeout:g} seconds. "
                        f"Use a smaller `model`, or set {TIMEOUT} to more seconds."
                    )

    async def _send(
        self, body: dict[str, Any] | None, reply: Reply, responses: "list[httpx2.Response]"
    ) -> None:
        """Make one request, and fill in `reply` and `responses`. None of the library's errors gets out."""
        import httpx2
        import openai

        async def remember(response: httpx2.Response) -> None:
            responses.append(response)

        try:
            http = httpx2.AsyncClient(
                follow_redirects=False,
                trust_env=self._use_proxy,
                event_hooks={"response": [remember]},
            )
        except (ImportError, OSError, ValueError, httpx2.InvalidURL):  # its words may hold a proxy's password
            raise TaleframeError(
                "The environment's proxy or certificates cannot be used. "
                "Mend HTTPS_PROXY, ALL_PROXY or SSL_CERT_FILE."
            ) from None
        timeout = httpx2.Timeout(None, connect=CONNECT_TIMEOUT)
        async with openai.AsyncOpenAI(
            base_url=self.url, api_key="unused", http_client=http, timeout=timeout, max_retries=0
        ) as client:
            # The library's own headers take values from OPENAI_* variables, so each one is left out.
            headers = dict.fromkeys(client.default_headers, openai.omit) | {
                "Authorization": f"Bearer {_key()}" if _key() else openai.omit,
                "Content-Type": "application/json",
                "Accept-Encoding": "identity",  # so that MOST_BYTES bounds the memory
                "User-Agent": "taleframe",
            }
            try:
                if body is None:
                    reply.add(await client.get("/models", cast_to=object, options={"headers": headers}))
                    return
                async with await client.post(
                    "/chat/completions",
                    body=body,
                    options={"headers": headers},
                    cast_to=object,
                    stream=True,
                    stream_cls=openai.AsyncStream[object],
                ) as events:
                    if "event-stream" in events.response.headers.get("content-type", ""):
                        async for event in events:
                            reply.add(_checked(event))
                    else:
                        reply.add(_checked(json.loads(await events.response.aread())))
                        if not reply.text and not reply.finish_reason:
                            raise _ResponseError(404)
                # A few servers give no finish reason.
                if not reply.finish_reason and not reply.text.rstrip("`\n ").endswith("}"):
                    raise _ResponseError(0)
            except openai.APIStatusError as error:
                raise _ResponseError(
                    error.status_code, _message(error.body), _retry_after(error.response)
                ) from None
            except (openai.APIConnectionError, httpx2.HTTPError) as error:
                cause = error.__cause__
                if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
                    raise self._unreachable(cause) from None
                raise _ResponseError(0) from None
            except openai.APIError as error:  # an error event
                raise _ResponseError(200, _message(error.body)) from None
            except (ValueError, RecursionError):  # a web page, or some other service's JSON
                raise _ResponseError(0 if reply.characters else 404) from None

    def _unreachable(self, cause: Exception) -> TaleframeError:
        """Return the error for a connection that could not be made."""
        if "CERTIFICATE" in str(cause):
            reason = "its certificate is not trusted. Check `endpoint`, or set SSL_CERT_FILE"
        elif "SSL" in str(cause):
            reason = "it does not speak HTTPS. Begin `endpoint` with http://"
        else:
            reason = "nothing answers there. Start the server, or check the host and port in `endpoint`"
        return TaleframeError(f"Cannot connect to {self.url}: {reason}.")

    def _explain(self, error: _ResponseError, model: str, watch: Watch) -> TaleframeError:
        """Return one line with the cause of an error and its remedy."""
        server = f"The server at {self.url}"
        quote = f' ("{error.message}")' if error.message else ""
        if error.status in (401, 403):  # not quoted, since some servers show part of the key
            refusal = f"refused the key. Check {KEY}" if _key() else f"refused access. Put its key in {KEY}"
            return TaleframeError(f"{server} {refusal}.")
        if error.status == 429:
            delay = f"{math.ceil(error.retry_after):,} seconds" if error.retry_after else "a while"
            return TaleframeError(f"{server} limits requests{quote}. Wait {delay}, or check your quota.")
        if error.status == 413 or error.says(_TOO_LARGE):
            return TooLargeError(
                f"{server} has no room for even one photo{quote}. Give the model a longer context."
            )
        if error.says(_TEXT_ONLY):
            return TaleframeError(
                f"The model {model} does not take photos. Set `send` to descriptions, or use another `model`."
            )
        if error.says(_NO_MODEL):
            return TaleframeError(f"{server} has no model {model!r}. {choose_model(self.models(watch))}")
        if 300 <= error.status < 400:
            return TaleframeError(f"{server} redirects elsewhere. Give its final address as `endpoint`.")
        if error.status in (404, 405, 501) or error.says("unexpected endpoint"):
            return TaleframeError(
                f"There is no OpenAI-compatible chat server at {self.url}{quote}. "
                "Check `endpoint`, which usually ends in /v1."
            )
        if not error.status:
            return TaleframeError(f"{server} keeps breaking off its reply. Look in its log, and try again.")
        status = "" if error.status == 200 else f" with status {error.status}"
        return TaleframeError(f"{server} failed{status}{quote}. Look in its log, and try again.")


def choose_model(names: tuple[str, ...]) -> str:
    """Return the remedy for a wrong or missing model, given the server's list."""
    if not names:
        return "It lists no models. Check `endpoint`, load one there, and name it as `model`."
    return f"Set `model` to one of: {a_few([_shown(name) for name in names], 12)}."


def _checked(event: object) -> object:
    """Return a JSON value that came with status 200, unless it is an error all the same."""
    if isinstance(event, dict) and (event.get("error") or event.get("object") == "error"):
        raise _ResponseError(200, _message(event))
    return event


def _refused_field(error: _ResponseError, optional: list[str]) -> str | None:
    """Return the optional field that the server may have refused."""
    if error.status not in (200, 400, 422, 500, 501) or _is_known(error):
        return None
    named = next((name for name in optional if error.says(rf"\b{name}\b")), None)
    if not named and "response_format" in optional and (error.says(_NO_SCHEMA) or error.status in (400, 422)):
        return "response_format"
    return named


def _is_known(error: _ResponseError) -> bool:
    """Return whether the server names a cause that the same request would meet again."""
    causes = (_TOO_LARGE, _TEXT_ONLY, _NO_MODEL, re.compile("unexpected endpoint|insufficient_quota"))
    return any(map(error.says, causes))


def _may_pass(error: _ResponseError) -> bool:
    """Return whether the same request may succeed after a pause."""
    passing = error.status in (0, 200, 408, 429, 500) or error.status > 501
    return passing and not _is_known(error) and (error.retry_after or 0) <= LONGEST_PAUSE


def _pause(seconds: float, watch: Watch) -> None:
    """Wait, and call `watch` meanwhile so that it can cancel."""
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        watch("")
        time.sleep(POLL)


def _retry_after(response: "httpx2.Response") -> float | None:
    """Return the seconds that a Retry-After header asks for. It holds a number or a date."""
    value = response.headers.get("retry-after", "")
    if re.fullmatch(r"[0-9]{1,9}(?:\.[0-9]+)?", value):
        return float(value)
    date = parsedate_tz(value)
    return max(0.0, mktime_tz(date) - time.time()) if date and date[0] <= 9999 else None


def _message(body: object) -> str:
    """Return the words of an error's body, whichever server's shape it has. A web page has none."""
    code = ""
    while isinstance(body, dict):
        code = f" [{body['code']}]" if isinstance(body.get("code"), str) else code
        body = body.get("error") or body.get("message") or body.get("detail")
    text = body if isinstance(body, str) else json.dumps(body) if body else ""
    return "" if text.lstrip().startswith("<") else _shown(text + code)


def _shown(text: str) -> str:
    """Return a server's words as one short line with no key, and no backticks, which mark our arguments."""
    if key := _key():
        text = text.replace(json.dumps(key)[1:-1], "***").replace(key, "***")
    return one_line(text[:300]).replace("`", "'")


def _key() -> str:
    """Return the key, or an empty string if there is none."""
    key = os.environ.get(KEY, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise TaleframeError(f"{KEY} holds a line break or a character that is not ASCII. Copy it again.")
    return key


def _timeout() -> float:
    """Return how many seconds a server may stay silent."""
    value = os.environ.get(TIMEOUT, "").strip()
    if value and not (re.fullmatch(r"[0-9]*\.?[0-9]+", value) and float(value) > 0):
        raise TaleframeError(f"{TIMEOUT} is {value!r:.40}. Set it to a number of seconds above 0.")
    return float(value or DEFAULT_TIMEOUT)


def _import_openai() -> None:
    """Import the library with OPENAI_LOG hidden, which would make it configure this process's logging."""
    level = None if "openai" in sys.modules else os.environ.pop("OPENAI_LOG", None)
    try:
        import openai  # noqa: F401
    finally:
        if level is not None:
            os.environ["OPENAI_LOG"] = level
