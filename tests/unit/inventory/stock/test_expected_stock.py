import pytest
from support.stock_files import HAT_GTIN, SOCK_GTIN, SOCK_UPC, write_file, write_workbook

from roundsman.errors import InputError
from roundsman.inventory.stock.expected_stock import load_expected_stock

WORKBOOK_ROWS = [["Barcode", "Name", "Qty"], [int(SOCK_UPC), "Sock", 3]]


def load_item_fields(path):
    """Return the GTIN, EPC, quantity and name of each expected item."""
    return [(item.gtin, item.epc, item.quantity, item.name) for item in load_expected_stock(path).items]


@pytest.mark.parametrize(
    "barcode", [SOCK_GTIN, SOCK_UPC, "0614141000012.0", f"'{SOCK_GTIN}", f'="{SOCK_GTIN}"', "6 14141 00001 2"]
)
def test_barcode_in_each_notation_gives_gtin_14(tmp_path, barcode):
    path = write_file(tmp_path, f"Stock on 3 May\n\nEAN;Qty;Description\n{barcode};2;Sock, wool\n")
    assert load_item_fields(path) == [(SOCK_GTIN, "", 2, "Sock, wool")]


def test_unambiguous_thousands_separators_are_removed(tmp_path):
    path = write_file(tmp_path, "gtin;qty\n614,141,000,012;1\N{NO-BREAK SPACE}200")
    assert load_item_fields(path) == [(SOCK_GTIN, "", 1200, "")]


def test_windows_1252_list_keeps_accents_in_names(tmp_path):
    path = write_file(tmp_path, f"EAN;Name;Qty\r\n{SOCK_UPC};Crème brûlée €5;3\r\n".encode("cp1252"))
    assert load_item_fields(path) == [(SOCK_GTIN, "", 3, "Crème brûlée €5")]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ('Name,"GTIN, UPC, EAN, or ISBN",In stock?,Stock,Low stock amount', "Sock,{},1,3,9"),
        ("Title,Variant Barcode,Variant Inventory Tracker,Variant Inventory Qty", "Sock,'{},shopify,3"),
        ("Title,Barcode,Available (not editable),On hand (current),On hand (new)", "Sock,{},2,3,9"),
        ("Description,Item Name,GTIN,New Quantity Shop,Current Quantity Shop", "Wool,Sock,{},9,3"),
        ("Name,Barcode,Forecasted Quantity,Quantity On Hand", "Sock,{},9,3.0"),
        ("Item,UPC,EAN,Qty.", "Sock,,{},3"),
        ("Item,UPC,EAN,Qty,Units", "Sock,{0},0{0},3,each"),
        ("Name,Case barcode,Barcode,Qty (cases),Units", "Sock,96385074,{},9,3"),
        ("Name,Barcode,Expected,Qty (on order),In stock [Shop]", "Sock,{},9,9,3"),
    ],
)
def test_vendor_headings_select_units_on_hand(tmp_path, header, row):
    path = write_file(tmp_path, f"{header}\n{row.format(SOCK_UPC)}\n")
    assert load_item_fields(path) == [(SOCK_GTIN, "", 3, "Sock")]


def test_product_named_total_is_kept_and_footer_is_ignored(tmp_path):
    path = write_file(tmp_path, f"name,gtin,quantity\nTotal,{SOCK_GTIN},12\nHat,{HAT_GTIN},1\nTotal,,13")
    assert load_item_fields(path) == [(SOCK_GTIN, "", 12, "Total"), (HAT_GTIN, "", 1, "Hat")]


def test_list_without_rows_is_rejected(tmp_path):
    with pytest.raises(InputError, match="no stock is listed"):
        load_expected_stock(write_file(tmp_path, "gtin,quantity\n"))


def test_workbook_is_read_from_only_matching_sheet(tmp_path):
    path = write_workbook(tmp_path / "stock.xlsx", {"Notes": [["Counted in May"]], "Shop": WORKBOOK_ROWS})
    assert load_item_fields(path) == [(SOCK_GTIN, "", 3, "Sock")]


def test_workbook_with_two_matching_sheets_is_rejected(tmp_path):
    path = write_workbook(tmp_path / "stock.xlsx", {"Shop": WORKBOOK_ROWS, "Depot": WORKBOOK_ROWS})
    with pytest.raises(InputError, match="'Shop' and 'Depot'"):
        load_expected_stock(path)
