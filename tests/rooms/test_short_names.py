from hypothesis import given
from hypothesis import strategies as st

from rooms.short_names import both_ends, short_names, width_of

START = "customer_support_escalation_agent"


def test_the_common_start_gives_way_to_what_differs():
    names = [f"{START}_billing", f"{START}_shipping", "warehouse_inventory_reconciler", "clerk"]

    assert list(short_names(names, 19).values()) == [
        "customer_su…billing",
        "customer_s…shipping",
        "warehouse_inventor…",
        "clerk",
    ]
    assert both_ends(names[0], 19) == "customer_…t_billing"


def test_a_wide_letter_counts_twice():
    assert short_names(["顧客対応" * 6], 9) == {"顧客対応" * 6: "顧客対応…"}


WORDS = st.sampled_from([START, "billing", "shipping", "顧客対応エージェント", "1", "12", "eu", "worker"])


@given(st.lists(st.lists(WORDS, min_size=1, max_size=3).map("_".join), unique=True, max_size=6), st.integers(16, 30))
def test_names_that_differ_fit_and_still_differ(names, width):
    short = short_names(names, width)

    assert all(width_of(each) <= width for each in short.values())
    assert len(set(short.values())) == len(names), short
