"""A read gives up only at its deadline, or on evidence."""

import queue
import threading

import pytest

from mcpwatch.model import Transport
from mcpwatch.protocol.framing import SseParser
from tests.reading.test_http_quirks import A, legacy_list, listing
from tests.support.base import read
from tests.support.scripted import SSE, Reply, event


def resuming(serve, first, *later):
    """The list is first answered with `first`. Each GET then gets the next of `later`, and the last gets the list."""
    left = list(later)

    def script(request):
        if request.verb != "GET":
            return legacy_list(lambda r: Reply(200, first, SSE))(request)
        server.ids.append(request.headers["last-event-id"].encode("latin-1").decode())
        asked = next(each for each in reversed(server.requests) if each.method == "tools/list")
        answer = left.pop(0) if left else event(listing(asked))
        return answer if isinstance(answer, Reply) else Reply(200, answer, SSE)

    (server := serve(script)).ids = []
    return server


def test_a_stream_is_resumed_as_often_as_it_takes(serve):
    server = resuming(serve, b"id: 0\nretry: 0\n\n", *(b"id: %d\n\n" % number for number in range(1, 60)))
    assert (read(server.url).surface.tools, server.ids) == ((A,), list(map(str, range(60))))


@pytest.mark.parametrize(
    ("first", "expected"),
    [
        (b"id: 1\n\nid: 2\ndata: {", "1"),
        (b"id: 1\n\nid: 2\0\n\n", "1"),
        (b"id: 1\n\ndata: x\n\n", "1"),
        ("id: marée 7\n\n".encode(), "marée 7"),
    ],
)
def test_the_id_that_is_resumed_from(serve, first, expected):
    server = resuming(serve, first)
    assert (read(server.url).surface.tools, server.ids) == ((A,), [expected])


def test_an_empty_stream_and_a_broken_connection_are_tried_again(serve):
    server = resuming(serve, b"id: 1\nretry: 1\n\n", b"", Reply(None), Reply(None), b": nothing yet\n")
    assert read(server.url).surface.tools == (A,) and set(server.ids) == {"1"}


@pytest.mark.parametrize("answer", [Reply(204), Reply(405), Reply(200, b"<html>"), b"id:\n\n"])
def test_an_answer_that_ends_the_stream_for_good(serve, answer):
    server = resuming(serve, b"id: 1\nretry: 1\n\n", answer)
    assert read(server.url).reason in ("protocol", "http_4xx") and server.ids == ["1"]


def test_retry_counts_only_as_whole_digits():
    parser = SseParser()
    parser.feed(b"retry: 00000000000250\nretry: 1.5\nretry: -1\n\nretry: 9")
    parser.close()
    assert parser.retry_seconds == 0.25


def test_many_notifications_and_pings_end_nothing(serve):
    answered = threading.Semaphore(0)

    def stream(request):
        yield event({"method": "notifications/message"}) * 12_000
        for number in range(120):
            yield event({"jsonrpc": "2.0", "id": f"p{number}", "method": "ping"})
            assert answered.acquire(timeout=20)
        yield event(listing(request))

    server = serve(
        lambda r: answered.release() if "result" in r.message else legacy_list(lambda r: Reply(200, stream(r), SSE))(r)
    )
    assert read(server.url).surface.tools == (A,)


def older(serve, *, answers_post, delay=0):
    waiting = queue.Queue()

    def stream(verb):
        yield b": hello\n\n"
        server.closing.wait(delay)
        yield b"event: endpoint\ndata: /post\n\n"
        while verb == "GET":
            yield event(waiting.get(timeout=10))
        server.hang()

    def script(request):
        if request.path == "/mcp":
            return Reply(200, stream(request.verb), SSE) if answers_post or request.verb == "GET" else Reply(405)
        if "id" in request.message:
            waiting.put(server.behave(request).body)
        return Reply(202)

    return (server := serve(script, version="2024-11-05"))


@pytest.mark.parametrize("protocol", ["auto", "legacy"])
def test_a_stream_that_names_an_endpoint_is_http_sse(serve, protocol):
    outcome = read(older(serve, answers_post=True).url, protocol=protocol)
    assert (outcome.capture.transport, outcome.fallback) == ("sse", "not_jsonrpc" if protocol == "auto" else None)


def test_the_wrong_transport_is_named_at_once(serve):
    outcome = read(older(serve, answers_post=True).url, transport=Transport.HTTP)
    assert (outcome.reason, "Set `transport` to sse" in outcome.detail) == ("protocol", True)


def test_a_late_endpoint_event_is_waited_for(serve):
    assert read(older(serve, answers_post=False, delay=2.2).url, timeout=6).capture.transport == "sse"


def test_a_stream_that_stays_silent_leaves_the_refusal_as_the_reason(serve):
    assert read(older(serve, answers_post=False, delay=60).url, timeout=1).reason == "http_4xx"
