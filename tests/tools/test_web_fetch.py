import asyncio
import gzip
import json

import pytest

from tests.extensions.web_server import web_server
from tests.support.waiting import eventually
from tui_agent.engine.tool import MAX_RESULT_CHARACTERS, Action, Call, ToolError
from tui_agent.tools import web_fetch
from tui_agent.tools.skill import Skill
from tui_agent.tools.web_fetch import MAX_BYTES, MAX_REDIRECTS, PART_CHARACTERS, WebFetch

HTML = {"Content-Type": "text/html"}


@pytest.fixture
def web():
    with web_server() as server:
        yield server


def fetch(url, offset=0, **options):
    return WebFetch().run(Call("1", "web_fetch", {"url": url, "offset": offset}, **options))


def moved(location):
    return 302, {"Location": location}, b""


def endless(request):
    while True:
        request.wfile.write(b"x" * 65_536)


def test_the_descriptions_stay_small():
    tools = [
        {"name": tool.spec.name, "description": tool.description, "input_schema": tool.schema}
        for tool in (WebFetch, Skill)
    ]
    assert len(json.dumps(tools)) < 600


@pytest.mark.parametrize(
    "url", ["file:///x", "x.example", "http://", "http://[", "http://a:b", "http://a@b", "http://a\\.b", "http://a\n.b"]
)
def test_only_plain_web_addresses_are_taken(url):
    with pytest.raises(ToolError, match="Cannot fetch"):
        WebFetch().action(Call("1", "web_fetch", {"url": url}))


async def test_html_becomes_markdown(web):
    page = '<meta charset="gbk"><script>evil()</script><h1>你好</h1><a href="b">my_link</a><pre>a  = 1</pre>'
    web.pages["/docs/a"] = (200, HTML | {"Content-Encoding": "gzip"}, gzip.compress(page.encode("gbk")))
    assert (await fetch(f"{web.url}/docs/a")).text == f"# 你好\n\n[my_link]({web.url}/docs/b)\n\n```\na  = 1\n```"


@pytest.mark.parametrize(
    ("headers", "body", "expected"),
    [
        ({"Content-Type": "application/json"}, b'{"a": "<b>"}', '{"a": "<b>"}'),
        ({"Content-Type": "text/plain; charset=latin-1"}, b"caf\xe9", "café"),
        ({"Content-Type": "text/plain; charset=zip"}, b"text", "text"),
        (HTML, b"<div>" * 3_000 + b"deep", "deep"),
        ({}, b"", "[Nothing there: the page has 0 characters of text.]"),
    ],
    ids=["json", "latin-1", "no such charset", "deep", "empty"],
)
async def test_other_pages(web, headers, body, expected):
    web.pages["/"] = (200, headers, body)
    assert (await fetch(web.url)).text == expected


@pytest.mark.parametrize(
    ("page", "message"),
    [
        ((200, {"Content-Type": "image/png"}, b"\x89PNG\0"), "not text but image/png"),
        ((200, {"Content-Encoding": "br"}, b"text"), "compression"),
        ((200, {"Content-Length": "9"}, b"cut"), "Cannot fetch"),
        (moved("file:///x"), "Cannot fetch"),
        (moved("http://["), "Cannot fetch"),
        (moved("/"), f"after {MAX_REDIRECTS} redirects"),
    ],
)
async def test_faults(web, page, message):
    web.pages["/"] = page
    with pytest.raises(ToolError, match=message):
        await fetch(web.url)


async def test_an_error_status_is_an_error(web):
    assert (await fetch(web.url))[:3] == (f"HTTP 404 from {web.url}\n\nnothing here", "error", "HTTP 404")


async def test_a_redirect_to_another_host_is_asked_about_first(web):
    asked = []

    async def approve(action):
        asked.append(action)

    with web_server() as other:
        web.pages |= {"/": moved("/same"), "/same": moved(f"{other.url}/")}
        other.pages["/"] = (200, {}, b"arrived")
        with pytest.raises(ToolError, match="Permission denied"):
            await fetch(web.url)
        assert other.requests == []
        assert (await fetch(web.url, authorize=approve)).text == f"[Redirected to {other.url}/]\n\narrived"
    assert asked == [Action("web_fetch", "fetch", f"{other.url}/", cause="a redirect from 127.0.0.1")]


@pytest.mark.parametrize("compressed", [False, True])
async def test_a_huge_page_is_cut_and_read_in_parts(web, compressed):
    bomb = (200, {"Content-Encoding": "gzip"}, gzip.compress(b"x" * 3 * MAX_BYTES, 1))
    web.pages["/"] = bomb if compressed else (200, {}, endless)
    start = (await fetch(web.url)).text
    assert len(start) <= MAX_RESULT_CHARACTERS and start.endswith(f"offset={PART_CHARACTERS}.]")
    assert (await fetch(web.url, MAX_BYTES - 1)).text.startswith("x\n\n[Only the first")


async def test_the_number_of_tags_is_bounded(web, monkeypatch):
    monkeypatch.setattr(web_fetch, "MAX_TAGS", 2)
    web.pages["/"] = (200, HTML, b"<p>a</p><p>b</p><p>c</p>")
    assert (await fetch(web.url)).text == "a\n\nb\n\n[Only the first 2 HTML tags were read.]"


async def test_a_stalled_page_can_be_cancelled_or_time_out(web, monkeypatch):
    web.pages["/"] = (200, {}, lambda request: request.rfile.read())
    fetching = asyncio.ensure_future(fetch(web.url))
    await eventually(lambda: web.requests)
    fetching.cancel()
    with pytest.raises(asyncio.CancelledError):
        await fetching
    await eventually(lambda: web.requests[0].wfile.closed, "the connection to close")
    monkeypatch.setattr(web_fetch, "TIMEOUT", 0.05)
    assert (await fetch(web.url)).outcome == "timeout"


async def test_a_bad_proxy_variable_is_named(web, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "ftp://127.0.0.1")
    with pytest.raises(ToolError, match="ALL_PROXY"):
        await fetch(web.url)
