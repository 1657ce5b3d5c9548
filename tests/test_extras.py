import pytest

from daskamp.extras import _requirement


@pytest.mark.parametrize(
    ("origin", "expected"),
    [
        ({}, '"daskamp[demo]"'),
        ({"url": "file:///a/d.whl", "archive_info": {}}, '"daskamp[demo] @ file:///a/d.whl"'),
        ({"url": "file:///my%20code", "dir_info": {"editable": True}}, '-e "/my code[demo]"'),
        (
            {"url": "file:///code", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            '"daskamp[demo] @ git+file://localhost/code@abc"',
        ),
    ],
)
def test_an_extra_is_installed_from_where_daskamp_came(origin, expected):
    assert _requirement(origin, "demo") == expected
