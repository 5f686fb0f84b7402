"""Validates EPCIS exports against GS1's EPCIS-JSON-Schema.json, from github.com/gs1/EPCIS."""

import argparse
import json
import tempfile
from pathlib import Path

from jsonschema import Draft7Validator
from support.stock_files import SGTIN_198_EPC, TID, write_file
from support.stock_runs import ZONES, create_shelved_stock, write_run

from roundsman.inventory.pipelines.stock_report import ExportOptions, create_stock_report


def iter_documents(directory):
    """Yield the name and the document of each kind of count."""
    run = write_run(directory / "run", create_shelved_stock() | {SGTIN_198_EPC: (4, 1), TID: (20, 1)})
    zones_path = write_file(directory, ZONES, "zones.toml")
    cases = {
        "plain": (run, None, None),
        "zones and GLN": (run, zones_path, "0614141000012"),
        "URI": (run, None, "urn:epc:id:sgln:0614141.00777.0"),
        "no tags": (write_file(directory, "epc\n", "empty.csv"), None, None),
    }
    for name, (source, zones, location) in cases.items():
        options = ExportOptions(has_epcis=True, location=location)
        summary = create_stock_report(
            [source], output_directory=directory / name, zones_path=zones, export_options=options
        )
        yield name, json.loads(Path(summary["epcis"]).read_text(encoding="utf-8"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("schema", type=Path)
    schema = json.loads(parser.parse_args().schema.read_text(encoding="utf-8"))
    validator = Draft7Validator(schema, format_checker=Draft7Validator.FORMAT_CHECKER)
    with tempfile.TemporaryDirectory() as directory_name:
        for name, document in iter_documents(Path(directory_name)):
            validator.validate(document)
            assert not validator.is_valid(document | {"creationDate": "today"}), "formats are not checked"
            print(f"{name}: valid, with {len(document['epcisBody']['eventList'])} events")


if __name__ == "__main__":
    main()
