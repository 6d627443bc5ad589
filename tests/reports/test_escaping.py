import re
import string
from html import unescape

from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from lenet_bench.reports.escaping import markdown

PARSER = MarkdownIt().enable(["table", "strikethrough"])
PIECES = [*string.punctuation, " ", "a", "1", "é", "池", "1. ", "__", "&amp;", "<b>", "](x)"]


@settings(max_examples=150)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join).filter(str.strip))
def test_any_text_reads_back_from_a_markdown_paragraph_and_cell(text):
    escaped = markdown(text)

    html = PARSER.render(f"{escaped}\n\n| {escaped} |\n|-|")

    found = re.findall("<(?:p|th)>([^<]*)</", html)
    assert [unescape(piece) for piece in found] == [" ".join(text.split())] * 2
