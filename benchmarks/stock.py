"""Times the report of a million reads of 100,000 tags, and its page in Chromium. Needs the `dev` extra."""

import argparse
import os
import shutil
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from playwright.sync_api import sync_playwright
from synthetic_run import write_synthetic_run
from timing import measure_process

TAG_COUNT = 100_000
READ_COUNT = 1_000_000
REPEAT_COUNT = 3
QUERIES = ("product 12345", "p", "3034257BF4000040", "")
MEASURE_SEARCH = """async (query) => {
    const input = document.getElementById("search");
    const startTime = performance.now();
    input.value = query;
    input.dispatchEvent(new Event("input"));
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    return performance.now() - startTime;
}"""


def measure_report(run_directory, output_directory, checkout):
    """Return the CPU seconds and the peak megabytes of `inventory count` from the repository `checkout`."""
    shutil.rmtree(output_directory, ignore_errors=True)
    environment = os.environ | {"PYTHONPATH": str(checkout / "src")}
    options = ("--expected", run_directory / "stock.csv", "--out", output_directory)
    arguments = ("-m", "roundsman", "inventory", "count", run_directory, *options)
    _, cpu_seconds, megabytes = measure_process(*arguments, environment=environment)
    return cpu_seconds, megabytes


def print_page_timings(page_path):
    from support.browser import CHROMIUM_ARGUMENTS, find_chromium  # `timing` puts tests/ on the path

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=find_chromium(), args=CHROMIUM_ARGUMENTS).new_page()
        start_time = time.perf_counter()
        page.goto(page_path.as_uri())
        print(
            f"Page: {page_path.stat().st_size / 1e6:.1f} MB, open in {time.perf_counter() - start_time:.2f} s"
        )
        for query in QUERIES:
            print(f"Search for {query!r}: {page.evaluate(MEASURE_SEARCH, query):.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baseline", type=Path, help="A checkout of another release, to time alternately.")
    checkouts = [
        checkout for checkout in (parser.parse_args().baseline, Path(__file__).parents[1]) if checkout
    ]
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        # In a subprocess, because this process's peak memory would count toward the command's.
        with ProcessPoolExecutor(1) as executor:
            executor.submit(write_synthetic_run, directory / "run", TAG_COUNT, READ_COUNT).result()
        rounds = [
            [measure_report(directory / "run", directory / "out", checkout) for checkout in checkouts]
            for _ in range(REPEAT_COUNT)
        ]
        # The median excludes a first round that compiles kernels.
        for checkout, measurements in zip(checkouts, zip(*rounds, strict=True), strict=True):
            seconds, megabytes = map(statistics.median, zip(*measurements, strict=True))
            print(f"{checkout}: {seconds:.2f} CPU s, {megabytes:.0f} MB")
        print_page_timings(directory / "out/stock.html")


if __name__ == "__main__":
    main()
