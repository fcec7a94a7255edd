"""Excel workbooks, as people lay them out."""

import io
import zipfile
from datetime import date
from xml.sax.saxutils import escape

import pytest

MAIN = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
HEADER = ["id", "input", "expected"]
ROWS = [[1, "Late, again", 1.1], ["b", "Café?", "no"]]


class Raw(str):
    """A cell's XML, after its place."""


def cell(place, value):
    if isinstance(value, Raw):
        return f'<c r="{place}" {value}</c>'
    if isinstance(value, str):
        return f'<c r="{place}" t="inlineStr"><is><t>{escape(value)}</t></is></c>'
    if isinstance(value, date):
        return f'<c r="{place}" s="1"><v>{(value - date(1899, 12, 30)).days}</v></c>'
    kind = ' t="b"' * isinstance(value, bool)
    return f'<c r="{place}"{kind}><v>{value + 0}</v></c>'


def sheet(*rows, merged=(), extra=""):
    data = "".join(
        f'<row r="{number}">'
        + "".join(cell(f"{'ABCDEF'[at]}{number}", v) for at, v in enumerate(row) if v is not None)
        + "</row>"
        for number, row in enumerate(rows, 1)
    )
    ranges = "".join(f'<mergeCell ref="{each}"/>' for each in merged)
    body = f"<sheetData>{data}{extra}</sheetData><mergeCells>{ranges}</mergeCells>"
    return f"<worksheet {MAIN}>{body}</worksheet>"


def workbook(**sheets):
    """A sheet whose name starts with `_` is hidden."""
    listed = "".join(
        f'<sheet name="{name}" sheetId="{n}" r:id="r{n}"'
        f' state="{"hidden" if name[0] == "_" else "visible"}"/>'
        for n, name in enumerate(sheets, 1)
    )

    def links(*targets):
        each = (
            f'<Relationship Id="r{n}" Type="{RELATIONS}/{kind}" Target="{target}"/>'
            for n, (kind, target) in enumerate(targets, 1)
        )
        return f"<Relationships>{''.join(each)}</Relationships>"

    parts = {
        "_rels/.rels": links(("officeDocument", "xl/workbook.xml")),
        "xl/workbook.xml": f'<workbook {MAIN} xmlns:r="{RELATIONS}"><sheets>{listed}</sheets>'
        "</workbook>",
        "xl/_rels/workbook.xml.rels": links(
            *(("worksheet", f"worksheets/{n}.xml") for n in sheets)
        ),
        "xl/styles.xml": f'<styleSheet {MAIN}><cellXfs><xf numFmtId="0"/><xf numFmtId="14"/>'
        "</cellXfs></styleSheet>",
        **{f"xl/worksheets/{name}.xml": xml for name, xml in sheets.items()},
    }
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, xml in parts.items():
            archive.writestr(name, xml)
    return file.getvalue()


LAYOUTS = {
    "clean": workbook(a=sheet(HEADER, *ROWS)),
    "title": workbook(
        a=sheet(["Refund evals"], ["Owner", "support"], [], HEADER, *ROWS, merged=["A1:C1"])
    ),
    "title named like a column": workbook(a=sheet(["Input"], HEADER, *ROWS)),
    "empty rows and columns": workbook(
        a=sheet([], [None, *HEADER], [], [None, *ROWS[0]], [" "], [None, *ROWS[1]])
    ),
    "notes first": workbook(notes=sheet(["Read me"]), empty=sheet(), a=sheet(HEADER, *ROWS)),
    "key to the columns": workbook(
        a=sheet(HEADER, *ROWS),
        key=sheet(["Column", "Meaning"], ["input", "The question"], ["expected", "The answer"]),
    ),
    "two sheets": workbook(a=sheet(HEADER, ROWS[0]), b=sheet(HEADER[::-1], ROWS[1][::-1])),
    "hidden copy": workbook(_old=sheet(HEADER, *ROWS), a=sheet(HEADER, *ROWS), b=sheet(HEADER)),
    "headings": workbook(
        a=sheet(HEADER, ["Refunds"], ROWS[0], ["Other"], ROWS[1], merged=["A2:C2", "A4:C4"])
    ),
    "header of two rows": workbook(
        a=sheet(
            ["id", "input", "Result"], [None, None, "expected"], *ROWS, merged=["A1:A2", "B1:B2"]
        )
    ),
    "formatted to the end": workbook(
        a=sheet(HEADER, *ROWS, extra='<row r="1048576"><c r="XFD1048576" s="1"/></row>')
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_cases_of_the_same_csv(folder, layout):
    def read(name, content):
        project = folder.dataset(name, content, "assert: [equals]")
        assert len(project.warnings) == (content is LAYOUTS["key to the columns"])
        cases = project.suites[0].cases
        return [(each.id, each.fingerprint, each.case.metadata) for each in cases]

    csv = 'id,input,expected\n1,"Late, again",1.1\nb,Café?,no'
    assert read("a.xlsx", LAYOUTS[layout]) == read("a.csv", csv)


@pytest.mark.parametrize(
    ("value", "text", "expected"),
    [
        (250, "250", 250),
        (0.1 + 0.2, "0.3", 0.3),
        (0.00001, "0.00001", 0.00001),
        (True, "true", True),
        (date(2024, 1, 2), "2024-01-02", "2024-01-02"),
        ("007", "007", "007"),
        ('{"a": 1}', '{"a": 1}', {"a": 1}),
        (Raw("><f>1+1</f><v>2</v>"), "2", 2),
    ],
)
def test_a_cell_is_read_as_it_is_typed(folder, value, text, expected):
    [case] = folder.cases("a.xlsx", workbook(a=sheet(HEADER[1:], [value, value])))
    assert (case.input, case.expected, case.source.line) == (text, expected, 2)


def test_an_error_in_a_column_that_nothing_reads_is_its_text(folder):
    book = workbook(a=sheet(["input", "ratio"], ["a", Raw('t="e"><v>#DIV/0!</v>')]))
    assert folder.cases("a.xlsx", book)[0].metadata == {"ratio": "#DIV/0!"}


def test_a_merged_cell_is_in_each_of_its_rows(folder):
    book = workbook(a=sheet(HEADER[1:], ["a", "yes"], ["b"], ["c", "no"], merged=["B2:B3"]))
    assert [case.expected for case in folder.cases("a.xlsx", book)] == ["yes", "yes", "no"]


def test_a_sheet_can_be_named_and_excels_lock_file_is_no_dataset(folder, refusal):
    book = workbook(one=sheet(HEADER, ROWS[0]), two=sheet(HEADER, ROWS[1]))
    keys = "assert: [equals]\ncases: '*.xlsx#two'"
    project = folder.suite(keys, {"a.xlsx": book, "~$a.xlsx": b"\0"})
    assert [each.id for each in project.suites[0].cases] == ["b"]
    assert project.files == ["fairgate.yml", "a.xlsx"]
    assert "no sheet `tow`; its sheets are `one`, `two`" in refusal(
        folder.suite, "cases: a.xlsx#tow"
    )


def test_a_sheet_of_cases_that_is_not_read_is_named(folder):
    book = workbook(a=sheet(HEADER, *ROWS), b=sheet(["id", "question"], ["c", "d"]))
    [warning] = folder.dataset("a.xlsx", book, "assert: [equals]").warnings
    assert "the sheet `b` is unused" in warning


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"id,input", "a.xlsx:1: this is not a workbook"),
        (LAYOUTS["clean"][:-40], "a.xlsx:1: this is not a workbook"),
        (workbook(a=sheet()), "a.xlsx:1: this dataset has no cases"),
        (workbook(a=sheet(HEADER)), "a.xlsx:1: this dataset has no cases"),
        (
            workbook(a=sheet(["Quiz"], ["q", "a"], [1, 2])),
            "a.xlsx:3: this row has no `input`, only `q`",
        ),
        (
            workbook(a=sheet(HEADER, [1, "a", Raw('t="e"><v>#N/A</v>')])),
            ":2: `expected` holds the error",
        ),
        (
            workbook(a=sheet(HEADER, [1, "a", Raw("><f>1+1</f><v/>")])),
            "C2 of `a.xlsx` has no saved",
        ),
        (
            workbook(a=sheet(HEADER, *ROWS), b=sheet(HEADER, ["c"])),
            "a.xlsx:2: in the sheet `b`, this row has no input",
        ),
        (
            workbook(a=sheet(HEADER, extra=f'<row r="99999">{cell("XFD99999", "x")}</row>')),
            "over the limit of 10,000,000 cells",
        ),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_what_cannot_be_read_is_refused_in_words(folder, refusal, content, words):
    assert words in refusal(folder.cases, "a.xlsx", content)
