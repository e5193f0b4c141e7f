"""Writing calls as text, and reading them back."""

import numpy as np
import pytest

from q2_taxoclass.core.call_text import CallText, read_call
from q2_taxoclass.core.calls import Calls, Group, Reason
from q2_taxoclass.core.taxonomy import Taxonomy
from q2_taxoclass.io.classification import read_classification
from q2_taxoclass.io.rank_table import split_by_rank
from q2_taxoclass.io.result_table import write_table
from q2_taxoclass.pipeline.table import Table

SPELLINGS = {
    "binomials": "d__Bacteria;f__F;g__{genus};s__{genus} {epithet}",
    "underscores": "d__Bacteria;f__F;g__{genus};s__{genus}_{epithet}",
    "epithets": "k__Bacteria;f__F;g__{genus};s__{epithet}",
    "suffixes": "d__Bacteria;f__F;g__{genus}_A;s__{genus}_A {epithet}_B",
    "no prefixes": "Bacteria;Faceae;{genus};{genus} {epithet}",
}
GENERA = ["Alpha", "Beta", "Gamma", "Delta", "Epsilon"]
EPITHETS = [f"{first}{second}us" for first in "abc" for second in "defghijklmn"]


@pytest.mark.parametrize("reason", Reason)
@pytest.mark.parametrize("is_off_checklist", [False, True])
def test_every_reason_is_read_as_it_was_written(reason, is_off_checklist):
    calls = Calls.unexplained(np.zeros(1, int), np.ones(1))
    calls.reasons[0] = reason
    calls.is_off_checklist[0] = is_off_checklist
    (cell,) = CallText(Taxonomy(["a"], ";")).reasons(calls)
    read = read_call("a", cell)
    assert (read.reason, read.is_off_checklist) == (reason, is_off_checklist)


def test_another_tools_reason_is_none_of_ours():
    assert read_call("a", "no BLAST hit").reason is None


@pytest.mark.parametrize("spelling", SPELLINGS.values(), ids=SPELLINGS)
def test_the_label_of_any_group_is_read_back_as_its_clade_and_a_joined_rest(spelling):
    taxa = sorted(spelling.format(genus=genus, epithet=epithet) for genus in GENERA for epithet in EPITHETS)
    taxonomy = Taxonomy(taxa, ";")
    text = CallText(taxonomy)
    rng = np.random.default_rng(0)
    for n_members in [2, 3, 4, 9, 30] * 6:
        # They are of different epithets, and of one genus or of several.
        genera = rng.integers(rng.choice([1, len(GENERA)]), size=n_members)
        members = genera * len(EPITHETS) + rng.choice(len(EPITHETS), n_members, replace=False)
        depth = 3 if len(set(genera)) == 1 else 2
        group = Group(int(taxonomy.lineages[members[0], depth - 1]), tuple(members.tolist()))
        read = read_call(text.group_label(group), "tie", text.candidate_cell((), group))
        assert ";".join(read.names) == taxonomy.labels[group.clade]
        assert len(read.joined) == 4 - depth
        assert read.candidates[0] == text.short_name(group.leader)


@pytest.mark.parametrize("genus", ["Escherichia/Shigella", "Christensenellaceae R-7 group"])
def test_a_real_name_that_looks_joined_is_a_name(genus):
    label = f"Bacteria;{genus}"
    assert read_call(label).joined == ()
    assert read_call(label, "tie", "Escherichia coli | Shigella sonnei").joined == ()
    above_a_group = read_call(f"{label};Alpha alba/nigra", "tie", "Alpha alba | Alpha nigra", {genus})
    assert above_a_group.names == ("Bacteria", genus)


@pytest.mark.parametrize(
    ("label", "titles", "row"),
    [
        ("d:Bacteria;g:=1+1", "Domain Genus", "Bacteria '=1+1"),
        ("Bacteria;b", "Kingdom Phylum", "Bacteria b"),
        ("Bacillus;g__", "Family Genus", "Bacillus NA"),
    ],
)
def test_ranks_get_titles_and_no_formulas(label, titles, row):
    table = Table(["read"], {"Taxon": np.array([label], object)}, Calls.unexplained(np.zeros(1, int), np.ones(1)))
    columns = next(split_by_rank([table], CallText(Taxonomy([label], ";")), False)).columns
    assert " ".join(columns) == titles
    assert " ".join(cells[0] for cells in columns.values()) == row


@pytest.mark.parametrize("quoted", [False, True], ids=["as typed", "for QIIME 2"])
@pytest.mark.parametrize("odd", ['"a', '"a"', '"a"b', '"', '""', 'a"', '"a,b', "'a"])
def test_our_tables_are_read_back_whatever_quotes_an_id_has(odd, quoted, tmp_path):
    ids = [odd, "plain", f"{odd}2"]
    columns = {"Taxon": np.array(["a;c", 'a;"b"', "a"], object), "Confidence": np.array([0.5, 0.75, 1])}
    with open(tmp_path / "table", "wb") as file:
        write_table([Table(ids, columns)], file, quoted)
    table = read_classification(tmp_path / "table")
    assert table.index.tolist() == ids
    assert table["Confidence"].tolist() == [0.5, 0.75, 1]
