"""Structured content that only wraps the content, as the reference servers send it."""

import pytest
from mcp import types

from airwing.tools.mcp.results import result_of

IMAGE = {"type": "image", "data": "AAAA", "mimeType": "image/png"}


@pytest.mark.parametrize(
    ("block", "data", "shown"),
    [
        ({"type": "text", "text": "A file."}, {"content": "A file."}, "A file."),
        ({"type": "text", "text": '[{"n": 1}]'}, {"entities": [{"n": 1}]}, '[{"n": 1}]'),
        (IMAGE, {"content": [IMAGE]}, ""),
        (IMAGE, {"png": "AAAA", "width": 1}, '{"png": "<in the content>", "width": 1}'),
        ({"type": "text", "text": "3"}, {"deleted": 3}, '3\n{"deleted": 3}'),
        ({"type": "text", "text": "Read."}, {"content": "A file."}, 'Read.\n{"content": "A file."}'),
    ],
)
def test_content_is_shown_once(block, data, shown):
    result = types.CallToolResult.model_validate({"content": [block], "structuredContent": data})
    assert result_of(result).output == shown
