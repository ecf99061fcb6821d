"""A wrong label is a false fact."""

import pytest

from airwing.stores.knowledge.readers.cells import Header, Spanned
from airwing.stores.knowledge.readers.tables import table_lines


def lines(table):
    """Cells are parted by ";". "<" is merged with the cell before it, and "*" begins a bold one."""
    rows = []
    for line in table.split("\n"):
        rows.append(row := [])
        for cell in line.split(";"):
            row.append(Spanned(row[-1]) if cell == "<" else Header(cell[1:]) if cell.startswith("*") else cell)
    return [line for line in table_lines(rows) if not line.startswith("Columns: ")]


@pytest.mark.parametrize(
    "table",
    [
        "Patents;4 - 20 years\nTrademarks;30 years\nSoftware;3 years",
        "Land;Not depreciated\nBuildings;40 years\nVehicles;3 years",
        "Currency;EUR\nRevenue;1200\nCosts;800",
        "Prepared by;Ann Lee\nRevenue;1200\nCosts;800",
        "Ann;absent;absent\nBob;4;5\nCy;6;7",
        "Rent;2000;2050\nFood;300;310\nFuel;90;95",
        "Name;Ann\nAge;31\nCity;Oslo",
        "Invoice;A-17\nIssued;2024-01-02\nTotal;19.50",
        "Ann;Oslo;red\nBob;Bonn;blue\nCy;Rome;green",
        "Item 1;Business\nItem 2;Properties\nItem 3;Proceedings",
        "Ann;n/a;n/a\nBob;4;5\nCy;6;7",
    ],
)
def test_rows_without_a_sure_header_get_no_labels(table):
    assert lines(table) == table.replace(";", " | ").split("\n")


@pytest.mark.parametrize(
    ("header", "row", "count"),
    [("Asset;Useful life", "Cars;3 years", 2), ("ort;menge", "Bonn;3", 2), ("Ort;Menge", "Bonn;3", 10)],
)
def test_two_columns_are_labelled_by_a_measures_name_by_style_or_when_long(header, row, count):
    labelled = " | ".join(map(": ".join, zip(header.split(";"), row.split(";"), strict=True)))
    assert lines(header + f"\n{row}" * count) == [labelled] * count


@pytest.mark.parametrize("upper", [";2023;<;2022;<", ";2023;;2022;", ";;2023;;2022"])
def test_stacked_headers_are_joined(upper):
    assert lines(f"{upper}\n;Sales;Cost;Sales;Cost\nEast;1;2;3;4\nWest;5;6;7;8")[0] == (
        "East | 2023 Sales: 1 | 2023 Cost: 2 | 2022 Sales: 3 | 2022 Cost: 4"
    )


def test_a_period_above_one_column_is_not_taken_for_its_name_or_its_value():
    block = "In millions;;January–June {}\n;Sales;Depreciation\nEast;{};-2\nTotal;3;-4".format
    assert lines(f"{block(2023, 1)}\n\n{block(2022, 9)}") == [
        *(
            "In millions | January–June 2023",
            "East | Sales: 1 | Depreciation: -2",
            "Total | Sales: 3 | Depreciation: -4",
        ),
        *(
            "In millions | January–June 2022",
            "East | Sales: 9 | Depreciation: -2",
            "Total | Sales: 3 | Depreciation: -4",
        ),
    ]


def test_a_filings_signs_join_their_figures():
    table = ";2021;<;;2020;<;\nIncome;$;2,110;;$;(2,208;)\nTax;;48;;;605;"
    assert lines(table) == ["Income | 2021: $2,110 | 2020: $(2,208)", "Tax | 2021: 48 | 2020: 605"]


@pytest.mark.parametrize("between", ["\n\n", "\n\nStock\n"])
def test_a_second_table_has_its_own_labels(between):
    found = lines(f"Site;Sales;Cost\nOslo;1;2\nBonn;3;4{between}Part;Held;Ordered\nBolt;5;6\nNut;7;8")
    assert found[1] == "Site: Bonn | Sales: 3 | Cost: 4"
    assert found[-1] == "Part: Nut | Held: 7 | Ordered: 8"


def test_words_straight_under_figures_end_the_labels():
    assert lines("Site;Sales;Cost\nOslo;1;2\nBonn;3;4\nPart;Held;Ordered\nBolt;5;6")[-1] == "Bolt | 5 | 6"


def test_labels_do_not_run_on_into_a_block_of_another_shape():
    assert lines("Site;Sales;Cost\nOslo;1;2\nBonn;3;4\n\nTax rate;19%\nDiscount;2%")[2:] == [
        "Tax rate | 19%",
        "Discount | 2%",
    ]


def test_labels_go_on_past_a_blank_row_a_section_and_a_repeated_header():
    assert lines("Site;Sales;Cost\nOslo;1;2\n\nSouth\nRome;3;4\nSite;Sales;Cost\nTotal;4;6")[1:] == [
        "South",
        "Site: Rome | Sales: 3 | Cost: 4",
        "Site: Total | Sales: 4 | Cost: 6",
    ]


def test_bold_makes_a_header_of_plain_words():
    assert lines("*Fruit;*Colour\nApple;Red\nLime;Green")[0] == "Fruit: Apple | Colour: Red"


def test_a_lone_unit_keeps_its_column():
    assert lines("Site;Sales;Cost\n;;$\nOslo;1;2\nBonn;3;4")[0] == "Cost: $"


@pytest.mark.parametrize(
    ("top", "rows"),
    [
        ("Cost sheet;<;;Alaska", "Power;0.12;;Arizona\nAir;0.39;;Arkansas\nArgon;26;;Colorado"),
        (";First Bank;<;Monthly;<\n;;;Statement;<", "To;Ann Lee;Oslo;Issued;May\nBranch;Harbour;Bonn;Pages;Two"),
        ("Year" + "".join(f";Ch. {c}" for c in "ABCDEFGHIJK"), "Month;all;all" + ";7" * 9 + ("\n1" + ";5" * 11) * 4),
    ],
    ids=["title", "letterhead", "header that goes on in figures"],
)
def test_what_only_stands_above_cells_does_not_label_them(top, rows):
    expected = [" | ".join(filter(None, row.split(";"))) for row in rows.split("\n")]
    assert lines(f"{top}\n{rows}")[-len(expected) :] == expected


def test_a_header_that_is_partly_repeated_below_is_not_read_as_data():
    table = ";Actual;Plan;<;<;<;<\n;Actual;Plan\nWages;1;2;3;4;5;6\nRent;7;8;9;1;2;3"
    assert lines(table)[0] == "Wages | Actual: 1 | Plan: 2 | Plan: 3 | Plan: 4 | Plan: 5 | Plan: 6"
