"""stock.html in a browser."""

import pytest
from support.stock_files import TID, write_file
from support.stock_runs import create_shelved_stock, get_gtin, write_run

from roundsman.inventory.pipelines.stock_report import create_stock_report
from roundsman.inventory.stock.zones import load_zones

COUNT_ORANGE_PIXELS = """() => {
    const canvas = document.getElementById("map");
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return data.filter((red, index) => index % 4 === 0 && red > 200 && data[index + 2] < 70).length;
}"""


@pytest.fixture(scope="module")
def page_url(tmp_path_factory):
    directory = tmp_path_factory.mktemp("page")
    run = write_run(directory / "run", create_shelved_stock() | {TID: (3.0, 1.0)})
    lines = [f"{get_gtin(product)},2,Product {product},," for product in range(2, 24)]
    lines += [
        f"{get_gtin(1)},2,Café Größe,,",
        f"{get_gtin(40)},1200,Distant,0,-1",
        f"{get_gtin(41)},1,Beyond,60,9",
    ]
    stock_list = write_file(directory, "\n".join(["gtin,quantity,name,x,y", *lines]))
    create_stock_report([run], stock_list, output_directory=directory / "out")
    return (directory / "out/stock.html").as_uri()


def test_list_agrees_with_tile_and_search_ignores_accents(page, page_url):
    page.goto(page_url)
    assert page.inner_text("[data-view=all] dd") == "23"
    assert page.inner_text("#matches") == "23 products found, 2 not found, and tags with no GTIN"
    page.fill("#search", "cafe GROSSE")
    assert page.inner_text("#detail-title") == "Café Größe"
    page.fill("#search", "beyond")
    assert page.evaluate(COUNT_ORANGE_PIXELS) > 0  # far outside the map


@pytest.mark.parametrize("size", [{"width": 390, "height": 844}, {"width": 844, "height": 390}])
def test_tapped_product_is_on_a_visible_map_on_a_phone(page, page_url, size):
    page.set_viewport_size(size)
    page.goto(page_url)
    assert page.evaluate("document.documentElement.scrollWidth") == size["width"]
    assert page.eval_on_selector("#list .scroll", "list => list.scrollWidth <= list.clientWidth")
    page.click("#products tr:last-child")
    for selector in ("#map", "#items"):
        box = page.locator(selector).bounding_box()
        assert 0 <= box["y"] < size["height"] - box["height"]


def test_drawn_zones_are_saved_as_a_valid_file(page, page_url, tmp_path):
    def move_mouse(x, y):
        box = page.locator("#map").bounding_box()
        left, top = page.evaluate("([x, y]) => storeMap.toPixels(x, y)", [x, y])
        page.mouse.move(box["x"] + left, box["y"] + top)

    page.goto(page_url)
    page.click("#edit-zones")
    move_mouse(16, -2)
    page.mouse.down()
    move_mouse(24, 2)
    page.mouse.up()
    page.keyboard.type("Back room")
    page.click("#add-zone")
    for corner in ((0, -2), (10, -2), (10, 4), (0, -2)):
        move_mouse(*corner)
        page.mouse.down()
        page.mouse.up()
    page.keyboard.type('"Café" \\ <b>')
    with page.expect_download() as download:
        page.click("#save-zones")
    download.value.save_as(tmp_path / "zones.toml")
    zones = load_zones(tmp_path / "zones.toml")
    assert (zones.names, zones.stockroom_indices) == (["Back room", '"Café" \\ <b>'], [0])
    assert zones.polygons[0].bounds == pytest.approx((16, -2, 24, 2), abs=0.15)
    assert zones.polygons[1].area == pytest.approx(30, abs=1.5)
