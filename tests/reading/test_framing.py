import itertools
import json

from hypothesis import given
from hypothesis import strategies as st

from mcpwatch.protocol.framing import Lines, SseParser

TEXTS = st.lists(st.text(st.sampled_from("a :é\u2028\x85\U0001f30a\r\n"), max_size=8), max_size=6)
ENDINGS = st.sampled_from(["\n", "\r\n", "\r"])
CUTS = st.just(range(400)) | st.sets(st.integers(0, 200)).map(sorted)


def fed(parser, data, cuts):
    chunks = [data[start:end] for start, end in itertools.pairwise([0, *cuts, None])]
    return [item for chunk in chunks for item in parser.feed(chunk)] + parser.close()


@given(TEXTS, ENDINGS, CUTS, st.sampled_from(["utf-8", "utf-8-sig"]))
def test_lines_under_any_chunking(texts, end, cuts, encoding):
    data = "".join(json.dumps(text, ensure_ascii=False) + end for text in texts).encode(encoding)
    assert [json.loads(line) for line in fed(Lines(), data, cuts) if line] == texts


@given(TEXTS, ENDINGS, CUTS, st.sampled_from(["", " "]), st.sampled_from(["utf-8", "utf-8-sig"]))
def test_events_under_any_chunking(texts, end, cuts, space, encoding):
    def spell(text):
        lines = json.dumps([text], indent=0, ensure_ascii=False).split("\n")
        return end.join([*(f"data:{space}{line}" for line in lines), ": comment", "id: 1", "", "data:", "", ""])

    events = fed(SseParser(), "".join(map(spell, texts)).encode(encoding), cuts)
    assert [(each.event, json.loads(each.data)) for each in events] == [("message", [text]) for text in texts]
