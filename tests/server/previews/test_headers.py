import pytest

from roost_server.previews.headers import Translation, comes_from, local_path, preview_cookies

ORIGIN = "http://box:7711"
TRANSLATION = Translation(ORIGIN, 5173)


@pytest.mark.parametrize(
    ("headers", "own"),
    [
        ({}, True),
        ({"Sec-Fetch-Site": "none"}, True),
        ({"Sec-Fetch-Site": "same-origin", "Origin": "null"}, True),
        ({"Sec-Fetch-Site": "same-site"}, False),
        ({"Sec-Fetch-Site": "cross-site", "Referer": ORIGIN + "/"}, False),
        ({"Origin": ORIGIN}, True),
        ({"Origin": "http://box:7712"}, False),
        ({"Origin": "null"}, False),
        ({"Referer": ORIGIN + "/page"}, True),
        ({"Referer": ORIGIN + "0/page"}, False),
    ],
)
def test_only_the_previews_own_pages_count_as_its_own(headers, own):
    assert comes_from(ORIGIN, headers) is own


def test_the_guest_sees_localhost_and_no_preview_cookie():
    headers = [
        ("Host", "box:7711"),
        ("Origin", ORIGIN),
        ("Referer", ORIGIN + "/a?b"),
        ("Cookie", 'roost_preview_7711=a; app={"odd": 1}; __Host-roost_preview=b'),
        ("Cookie", "roost_preview_7712=c"),
        ("Connection", "keep-alive, X-Hop"),
        ("X-Hop", "1"),
        ("X-Forwarded-Host", "box"),
        ("Authorization", "Basic app"),
    ]
    assert TRANSLATION.inbound(headers) == [
        ("Host", "localhost:5173"),
        ("Origin", "http://localhost:5173"),
        ("Referer", "http://localhost:5173/a?b"),
        ("Authorization", "Basic app"),
        ("X-Gradio-Server", ORIGIN),
        ("Cookie", 'app={"odd": 1}'),
    ]


def test_the_guest_is_told_the_previews_address_and_never_one_that_the_client_made_up():
    headers = [("X-Forwarded-Host", "other.test"), ("X-Gradio-Server", "https://other.test")]
    assert Translation("https://a.preview.test", 7860).inbound(headers) == [
        ("Host", "localhost:7860"),
        ("X-Forwarded-Host", "a.preview.test"),
        ("X-Forwarded-Proto", "https"),
    ]


@pytest.mark.parametrize(
    ("name", "value", "passed"),
    [
        ("Set-Cookie", "roost_preview_7712=x; Path=/", None),
        ("Set-Cookie", "=roost_preview_7712=x", None),
        ("Set-Cookie", "app=1; domain=example.com; Path=/", "app=1; Path=/"),
        ("Location", "http://localhost:5173/next", ORIGIN + "/next"),
        ("Location", "http://localhost:51730/next", "http://localhost:51730/next"),
        ("Clear-Site-Data", '"*"', None),
        ("Strict-Transport-Security", "max-age=9", None),
        ("X-Accel-Redirect", "/internal", None),
        ("Cache-Control", "public, max-age=9, s-maxage=9", "max-age=9"),
        ("Cross-Origin-Resource-Policy", "cross-origin", "same-origin"),
    ],
)
def test_an_answer_cannot_reach_beyond_its_preview(name, value, passed):
    assert next((got for key, got in TRANSLATION.outbound([(name, value)]) if key == name), None) == passed


def test_a_planted_cookie_does_not_hide_the_real_one():
    assert preview_cookies(['x={"y; roost_preview_1=planted', "roost_preview_1=real"]) == ["planted", "real"]


@pytest.mark.parametrize("path", ["//other.test", "/\\other.test", "/\t/other.test", "https://other.test", ""])
def test_a_path_that_leaves_the_origin_is_not_local(path):
    assert not local_path(path)
