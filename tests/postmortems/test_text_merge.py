from hypothesis import given
from hypothesis import strategies as st

from dashboard.postmortems.text_merge import Merged, merge


def test_edits_of_different_lines_both_apply():
    assert merge("a\nb\nc\nd", "A\nb\nc\nd", "a\nb\nd\ne") == Merged("A\nb\nd\ne", overlapped=False)


def test_both_versions_of_one_line_are_kept():
    assert merge("a\nb\nc", "a\nhers\nc", "a\nhis\nc") == Merged("a\nhers\nhis\nc", overlapped=True)


def test_a_line_that_one_deleted_and_the_other_rewrote_is_kept():
    assert merge("a\nb", "a", "a\nbetter").text == "a\nbetter"


def test_the_same_change_twice_is_made_once():
    assert merge("a", "a\nb", "a\nb").text == "a\nb"
    assert merge("a", "a\nb", "a\nb\nc").text == "a\nb\nc"


@st.composite
def edits(draw):
    base = [f"line {number}" for number in range(draw(st.integers(0, 8)))]

    def edited(who):
        lines = [line for line in base if draw(st.integers(0, 3))]
        for number in range(draw(st.integers(0, 3))):
            lines.insert(draw(st.integers(0, len(lines))), f"{who} {number}")
        return lines

    return base, edited("hers"), edited("his")


@given(edits())
def test_whatever_either_wrote_survives_and_whatever_either_deleted_goes(texts):
    base, hers, his = texts

    merged = merge(*map("\n".join, texts)).text.splitlines()

    assert sorted(merged) == sorted({*hers, *his} - {line for line in base if line not in hers or line not in his})
    assert [line for line in merged if line in hers] == [line for line in hers if line in merged]
