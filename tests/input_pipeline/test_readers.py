import json
import tarfile
import textwrap

import pytest
from backports import zstd
from hypothesis import given, settings
from hypothesis import strategies as st

from input_pipeline.errors import DataError
from input_pipeline.readers.markdown import strip_markdown
from input_pipeline.readers.spelling import restore_spelling
from input_pipeline.rows import Tally


def fields(rows):
    return [row.fields for row in rows]


def test_chosen_columns_go_before_the_usual_names(write, read):
    path = write("a.csv", "Motion,Speech,target,tags\nBan cars,Buses are quick.,1,buses\n")
    rows, _ = read(path, columns=("statement=motion", "target=Speech", "keyphrases=tags"))
    assert fields(rows) == [
        {
            "statement": "Ban cars",
            "target": "Buses are quick.",
            "original_target": "1",
            "keyphrases": ["buses"],
        }
    ]
    with pytest.raises(DataError, match="line 2: the field 'labels' is missing"):
        read(path, columns=("statement=motion", "keyphrases=labels"))


def test_mocha_keeps_only_its_generation_rows(write, read):
    source = "Write it. Keyphrase: bus lanes;shops<extra_id_98>Title: Ban cars"
    rows, dropped = read(
        write(
            "m.jsonl",
            [
                {"id": "a", "task": "revise_kp", "input_list": [source], "output": "x"},
                {"id": "a", "task": "generation", "input": source, "output": "Buses do."},
                {"id": "a", "task": "planning", "input": source, "output": "x"},
            ],
        )
    )
    assert fields(rows) == [
        {"id": "a", "statement": "Ban cars", "keyphrases": ["bus lanes", "shops"], "target": "Buses do."}
    ]
    assert dropped.total() == 2


def test_pair_and_hua_2019(write, read):
    pair = {
        "prompt": "ban cars.",
        "kp_set_str": "bus lanes <s> shops",
        "tgt": "shops won't mind. bus lanes help.",
    }
    hua = {
        "op": "ban cars .",
        "target_counterarg": [
            {"tokens": ["shops", "wo", "n't", "mind", "."], "selected_keyphrases": ["shops"]},
            {"tokens": ["bus", "lanes", "help", "."], "selected_keyphrases": ["bus lanes", "shops"]},
        ],
    }
    expected = [{"statement": "ban cars.", "keyphrases": ["bus lanes", "shops"], "target": pair["tgt"]}]
    assert (
        fields(read(write("pair.jsonl", [pair]))[0]) == fields(read(write("hua.jsonl", [hua]))[0]) == expected
    )


def test_yelp_dm_keeps_its_splits_and_gets_ordinary_spelling(write, prepared):
    row = {"s1": "I did n ' t pay $ _ num _ .", "label": "but", "s2": "It 's `` fine '' -LRB- really -RRB- !"}
    for name in ("train", "dev", "test"):
        folder = write(f"pairs.{name}", [row] * 2 + [row | {"label": "if"}]).parent
    splits, card = prepared(folder, "discourse_pairs")
    assert [len(records) for records in splits.values()] == [3, 3, 3]
    assert splits["test"][0] == {
        "id": "test-0",
        "head": "I didn't pay $_num_.",
        "marker": "but",
        "tail": 'It\'s "fine" (really)!',
    }
    assert card["Also in the training split"]["test"]["% of tails"] == 100


@pytest.mark.parametrize(
    ("given", "head"),
    [
        (", ask for the corner table .", "Ask for the corner table."),
        ("Sadly , , the soup was cold .", "Sadly, the soup was cold."),
        ("We booked for _ num .", "We booked for _num_."),
        (",", ","),
    ],
)
def test_a_tokenised_head_does_not_show_where_it_was_cut(write, read, given, head):
    rows, _ = read(
        write("a.jsonl", [{"s1": given, "label": "if", "s2": "We came late ."}]), "discourse_pairs"
    )
    assert fields(rows) == [{"head": head, "marker": "if", "tail": "We came late."}]


def test_a_pair_in_ordinary_spelling_stays_as_given(write, read):
    pair = {"head": "iPads were on sale", "marker": "but", "tail": "we left."}
    assert fields(read(write("a.jsonl", [pair]), "discourse_pairs")[0]) == [pair]


@pytest.mark.parametrize(
    "text", ['He said "no" , then left. Odd, that.', "The dogs' bowls cost $ 5, I think.", "Use .NET or 'C'."]
)
def test_ordinary_text_keeps_its_spelling(text):
    assert restore_spelling(text) == text


COMMENTS = [  # id, parent, author, score, text
    ("liked", "t", "ann", 2, "&gt; Cars are loud\n\nSo are **buses**."),
    ("ignored", "t", "bo", 1, "Nobody voted for this."),
    ("awarded", "t", "cy", 1, "This changed a mind."),
    ("thanks", "awarded", "op", 9, "!delta Good point."),
    ("quoting", "ignored", "di", 9, "&gt; ∆\n\nThat was for another."),
    ("gone", "t", "[deleted]", 9, "[removed]"),
    ("rules", "t", "AutoModerator", 9, "Mind the rules."),
]
ENDORSED = [
    {"id": "liked", "statement": "Cars & vans", "target": "So are buses."},
    {"id": "awarded", "statement": "Cars & vans", "target": "This changed a mind."},
]


def write_pushshift(write):
    comments = [
        {
            "id": name,
            "link_id": "t3_t",
            "parent_id": "t3_t" if parent == "t" else f"t1_{parent}",
            "author": author,
            "score": score,
            "body": text,
            "subreddit": "Towns",
        }
        for name, parent, author, score, text in COMMENTS
    ]
    window = {zstd.CompressionParameter.window_log: 31}  # as the real dumps have it
    packer = zstd.ZstdCompressor(options=window)
    write(
        "RS_2015-01",
        [{"id": "t", "title": "Cars &amp; vans", "selftext": "", "num_comments": 7, "subreddit": "Towns"}],
    )
    packed = packer.compress("\n".join(map(json.dumps, comments)).encode()) + packer.flush()
    return write("RC_2015-01.zst", packed)


def test_pushshift_keeps_endorsed_direct_replies(write, read):
    folder = write_pushshift(write).parent
    rows, dropped = read(folder, subreddit="towns")
    assert fields(rows) == ENDORSED
    assert dropped.total() == len(COMMENTS) - len(ENDORSED)
    assert read(folder, subreddit="cities")[0] == []


def test_a_file_of_comments_finds_its_submissions(write, read):
    folder = write_pushshift(write).parent
    (folder / "RS_2015-01.zst").write_bytes(zstd.compress((folder / "RS_2015-01").read_bytes()))
    assert fields(read(folder / "RC_2015-01.zst")[0]) == ENDORSED


def test_convokit_keeps_the_same_replies(write, read):
    utterances = [
        {
            "id": name,
            "conversation_id": "t",
            "reply-to": parent,
            "speaker": author,
            "text": text,
            "meta": {"score": score},
        }
        for name, parent, author, score, text in [("t", None, "op", 5, "My view."), *COMMENTS]
    ]
    write("conversations.json", json.dumps({"t": {"meta": {"title": "Cars & vans"}}}))
    write("speakers.json", "{}")
    path = write("utterances.jsonl", utterances)
    assert fields(read(path)[0]) == fields(read(path.parent)[0]) == ENDORSED


@pytest.mark.parametrize(
    ("post", "prose"),
    [
        ("> theirs\nstill theirs\n\nMine.", "Mine."),
        ("# Heading\n\n* one\n* *two*", "one\ntwo"),
        ("See [this study](http://a.example/b) (http://c.example).", "See this study ."),
        ("[Only a link](http://a.example)\n\nMine ~~not~~ now.\n\nEdit: typo", "Mine now."),
        ("a | b\n--|--\n1 | 2\n\n```\ncode\n```\n\nMine.", "Mine."),
        ("One<br>Two &amp; <b>three</b>", "One\nTwo & three"),
        (
            "    Keep <s>, <mask>, [SN] and 2 * 3 > snake_case_name.",
            "Keep <s>, <mask>, [SN] and 2 * 3 > snake_case_name.",
        ),
    ],
)
def test_markdown_leaves_the_authors_own_prose(post, prose):
    assert strip_markdown(post, Tally()) == prose


def article(section, paragraphs):
    body = "".join(f"<p>{paragraph}</p>" for paragraph in paragraphs)
    return f"""<?xml version="1.0" encoding="UTF-8"?><!DOCTYPE nitf SYSTEM "nitf-3-3.dtd"><nitf>
    <head><docdata><classifier type="taxonomic_classifier">{section}</classifier></docdata></head>
    <body><body.head><hedline><hl1>On Buses</hl1></hedline></body.head><body.content>
    <block class="lead_paragraph"><p>Lead.</p></block><block class="full_text">{body}</block>
    </body.content></body></nitf>"""


def test_nyt_applies_the_papers_filters_loose_or_packed(write, read, tmp_path):
    three = ["Buses are quick.", "They are cheap. They are ''clean''."]
    write("loose/1.xml", article("Top/Opinion/Letters", ["LEAD: Buses are quick.", *three]))
    write("loose/2.xml", article("Top/News", three))
    write("loose/3.xml", article("Top/Opinion", three[:1]))
    write("loose/4.xml", article("Top/Opinion", three * 4))
    write("loose/5.xml", article("Top/Opinion", [*three, "Very " * 250 + "long."]))
    with tarfile.open(write("packed/1987/01.tgz", b""), "w:gz") as archive:
        archive.add(tmp_path / "loose", "01")
    for folder in ("loose", "packed"):
        rows, dropped = read(tmp_path / folder)
        assert fields(rows) == [
            {
                "id": "1",
                "statement": "On Buses",
                "target": 'Buses are quick.\nThey are cheap. They are "clean".',
            }
        ]
        assert sorted(dropped.values()) == [1, 1, 2]


def test_xml_entities_are_refused(write, read):
    with pytest.raises(DataError, match=r"a\.xml: cannot be read as XML"):
        read(write("a.xml", '<!DOCTYPE nitf [<!ENTITY a "b">]><nitf>&a;</nitf>'))


@pytest.mark.parametrize("name", ["wiki.valid.raw", "wiki.jsonl"])
def test_wikitext_is_grouped_by_article(write, read, name):
    text = (
        " \n = Otter = \n \n It is semi @-@ aquatic . \n"
        " = = Diet = = \n It eats 1 @.@ 5 kg ( daily ) . \n = Vole = \n It digs . \n"
    )
    content = text if name.endswith("raw") else [{"text": line} for line in text.splitlines()]
    rows, _ = read(write(name, content), "discourse_pairs")
    assert [row.fields["text"] for row in rows] == [
        "It is semi-aquatic.",
        "It eats 1.5 kg (daily).",
        "It digs.",
    ]
    assert rows[0].group == rows[1].group != rows[2].group


def test_a_book_loses_its_licence_and_keeps_its_chapters(write, read):
    text = (
        "Licence.\n*** START OF THE PROJECT GUTENBERG EBOOK A ***\n\n"
        "Chapter I\n\nIt was _very_\nlate--too late.\n\n"
        "CHAPTER 2. Dawn\n\nMorning came.\n\n*** END OF THE PROJECT GUTENBERG EBOOK A ***\nMore licence.\n"
    )
    rows, _ = read(write("a.txt", text), "discourse_pairs")
    assert [row.fields["text"] for row in rows] == ["It was very late—too late.", "Morning came."]
    assert rows[0].group == rows[1].group and rows[0].chapter != rows[1].chapter


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.lists(st.sampled_from(["the", "café", "shut,", "sadly.", "Why?"]), min_size=1, max_size=60),
        min_size=1,
        max_size=4,
    ),
    st.integers(20, 100),
    st.sampled_from(["\n", "\r\n", " \n"]),
)
def test_wrapping_a_text_changes_nothing(tmp_path_factory, read, words, width, line_end):
    paragraphs = [" ".join(paragraph) for paragraph in words]
    path = tmp_path_factory.mktemp("book") / "a.txt"
    path.write_bytes(
        "\n\n".join(textwrap.fill(text, width) for text in paragraphs).replace("\n", line_end).encode()
    )
    assert [row.fields["text"] for row in read(path, "discourse_pairs")[0]] == paragraphs


def test_conllu_gives_its_raw_text_by_paragraph(write, read):
    text = (
        "# newdoc\n# text = One.\n1\tOne\n\n# text = Two.\n1\tTwo\n\n"
        "# newpar\n# text = Three.\n\n# newdoc\n# text = Four.\n"
    )
    rows, _ = read(write("a.conllu", text), "discourse_pairs")
    assert [row.fields["text"] for row in rows] == ["One. Two.", "Three.", "Four."]
    assert rows[0].group == rows[1].group != rows[2].group


def test_dialogue_formats_give_turns(write, read):
    call = "A|Uh, I, I keep, you know, be- bees,|sd\nB|Uh-huh.|b\nA|and hens. Do you?|qy\nB|Yes.|ny\n"
    cvae = {
        "utts": [
            ["A", "i keep uh bees you know", ["sd"]],
            ["B", "yeah", ["b"]],
            ["A", "and hens", []],
            ["B", "so do i", []],
        ]
    }
    daily = "I don ’ t know.Do you ? __eou__ Yes , well - known . __eou__\n"
    turns = [
        read(path, "dialogue_pairs")[0][0].fields["turns"]
        for path in (write("1.txt", call), write("c.jsonl", [cvae]), write("d.txt", daily))
    ]
    assert turns == [
        ["I keep bees,\nand hens. Do you?", "Yes."],
        ["I keep bees\nand hens", "so do I"],
        ["I don’t know. Do you?", "Yes, well-known."],
    ]


@pytest.mark.parametrize(
    ("content", "kind", "message"),
    [
        ("A|Hello.|fp\nHello?\n", "dialogue_pairs", "line 2: expected speaker"),
        ([{"utts": [["A"]]}], "dialogue_pairs", r"line 1: expected \[speaker"),
        ([{"op": "a", "target_counterarg": ["b"]}], "planned_text", "line 1: the field 'tokens' is missing"),
        (
            [{"link_id": "t3_a", "parent_id": "t3_a", "id": "b", "body": 1}],
            "planned_text",
            "line 1: 'body' has the wrong type",
        ),
        ("Just some prose.\n", "planned_text", "line 1: this is running text"),
        ("Just some prose.\n", "dialogue_pairs", "line 1: this text has no turns"),
        ([{"stars": 5}], "discourse_pairs", "line 1: the field 'text' is missing"),
    ],
)
def test_a_file_that_does_not_fit_is_refused(write, prepared, content, kind, message):
    with pytest.raises(DataError, match=f"corpus, {message}"):
        prepared(write("corpus", content), kind)
