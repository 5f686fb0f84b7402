"""Sample codes and file helpers for tests of reader exports and stock lists."""

import csv
import zipfile

SHIRT_GTIN = "80614141123458"
SHIRT_EPC = "3074257BF7194E4000001A85"  # serial 6789
SECOND_SHIRT_EPC = "3074257BF7194E4000001A86"
SOCK_UPC = "614141000012"
SOCK_GTIN = f"00{SOCK_UPC}"
SOCK_EPC = "3034257BF400004000000001"
HAT_GTIN = "00614141000029"
SGTIN_198_EPC = "3674257BF6B7A659B2C2BF100000000000000000000000000000"
TID = "E28011700000020D1A2B3C4D"  # also the factory EPC of a tag that was never encoded

RELATIONSHIP_SCHEMA = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def write_file(directory, content, name="a file é.csv"):
    """Write `content`, bytes or text in UTF-8, with its line endings unchanged. Return the path."""
    path = directory / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def read_csv(path):
    """Return the rows of a report's CSV file as dictionaries."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_workbook(path, rows_by_sheet):
    """Write a minimal .xlsx file of text and number cells. Return the path."""
    sheets = "".join(f'<sheet name="{name}" r:id="{name}"/>' for name in rows_by_sheet)
    sheet_links = "".join(_format_link(name, "worksheet", f"worksheets/{name}.xml") for name in rows_by_sheet)
    root_link = _format_link("root", "officeDocument", "xl/workbook.xml")
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("_rels/.rels", f"<Relationships>{root_link}</Relationships>")
        archive.writestr(
            "xl/workbook.xml",
            f'<workbook xmlns:r="{RELATIONSHIP_SCHEMA}"><sheets>{sheets}</sheets></workbook>',
        )
        archive.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{sheet_links}</Relationships>")
        for name, rows in rows_by_sheet.items():
            data = "".join(f"<row>{''.join(map(_format_cell, row))}</row>" for row in rows)
            archive.writestr(
                f"xl/worksheets/{name}.xml", f"<worksheet><sheetData>{data}</sheetData></worksheet>"
            )
    return path


def _format_link(link_id, link_type, target):
    return f'<Relationship Id="{link_id}" Type="{RELATIONSHIP_SCHEMA}/{link_type}" Target="{target}"/>'


def _format_cell(value):
    if isinstance(value, str):
        return f'<c t="inlineStr"><is><t>{value}</t></is></c>'
    return f"<c><v>{value}</v></c>"
