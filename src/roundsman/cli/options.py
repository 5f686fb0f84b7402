"""Options that several commands share."""

import inspect
from collections.abc import Callable, Container
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from roundsman.errors import InputError

if TYPE_CHECKING:
    from roundsman.inventory.sim.config import ScenarioConfig

STORE_HELP = "paper-simple, paper-complex, paper-varied, retail, warehouse, office, or a ROS map's YAML file."
BUILT_IN_PILOTS = ("planner", "srrl")
COMMAND_TABLES = frozenset({"run", "training", "study"})
"""The settings tables that only some commands read. One file may hold all of them."""

StoreArgument = Annotated[str | None, Argument(help=f"{STORE_HELP} Default: retail.", show_default=False)]
PaperStoreArgument = Annotated[
    str | None, Argument(help=f"{STORE_HELP} Default: paper-simple.", show_default=False)
]
PilotOption = Annotated[str | None, Option("--pilot", help="planner (the default), srrl, or an ONNX file.")]
SeedOption = Annotated[int | None, Option(help="Chooses the store and all noise. Default: 0.")]
RacksOption = Annotated[int | None, Option(help="The number of racks in a paper store. Default: 2.")]
AreaOption = Annotated[float | None, Option(help="Square meters of a generated store. Default: random.")]
JobsOption = Annotated[int | None, Option(min=1, help="Processes to use. Default: one for each core.")]
SettingsFileOption = Annotated[
    Path | None, Option("--settings", help="A TOML file, such as a run's settings.toml.")
]
ExpectedStockOption = Annotated[
    Path | None, Option(help="A CSV file or workbook of the stock that should be there.")
]
ZonesOption = Annotated[Path | None, Option(help="A TOML file of the store's zones, as stock.html saves it.")]
OutputDirectoryOption = Annotated[
    Path | None, Option(help="A new or empty directory. Default: a new one in runs/.")
]
RESUMABLE_DIRECTORY_HELP = "The run's directory. An unfinished run with the same settings is resumed."
ResumableDirectoryOption = Annotated[Path | None, Option(help=RESUMABLE_DIRECTORY_HELP)]
ClockOffsetOption = Annotated[
    float, Option(min=-(10**10), max=10**10, metavar="SECONDS", help="Seconds to add to an export's times.")
]
PriorOption = Annotated[
    Path | None, Option(help="An earlier count's directory, or a ROS map: plan the whole tour from it.")
]
StartPoseOption = Annotated[
    tuple[float, float, float] | None,
    Option(metavar="X Y YAW", help="About where the robot is on the prior. Default: where that count began."),
]


def _create_column_option(help_text: str) -> object:
    return Annotated[str | None, Option(help=help_text, metavar="HEADING")]


STOCK_LIST_OPTIONS = {
    "gtin_column": _create_column_option("The stock list's column of barcodes."),
    "quantity_column": _create_column_option("The stock list's column of units on hand."),
    "name_column": _create_column_option("The stock list's column of product names."),
    "expected_epc_column": _create_column_option("The stock list's column of EPCs."),
    "zone_column": _create_column_option("The stock list's column of zone names."),
}
EXPORT_OPTIONS = {
    "epc_column": _create_column_option("The exports' column of EPCs. With no header, its number from 1."),
    "time_column": _create_column_option("The exports' column of read times."),
    "count_column": _create_column_option("The exports' column of read counts."),
    "date_order": Annotated[
        Literal["day-first", "month-first"] | None,
        Option(help="How the exports write a date such as 01/02/2027."),
    ],
}


def add_table_options(
    *, stock_list: bool = True, exports: bool = True
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Return a decorator that expands a command's `table_options` parameter into an option for each field."""
    annotations = (STOCK_LIST_OPTIONS if stock_list else {}) | (EXPORT_OPTIONS if exports else {})

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def run_command(**arguments: Any) -> None:
            from roundsman.inventory.stock.table_options import TableOptions

            table_options = TableOptions(**{name: arguments.pop(name) for name in annotations})
            command(**arguments, table_options=table_options)

        declared_parameters = inspect.signature(command).parameters.values()
        parameters = [parameter for parameter in declared_parameters if parameter.name != "table_options"]
        parameters += [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            for name, annotation in annotations.items()
        ]
        # Typer reads the options from the signature and the annotations.
        vars(run_command)["__signature__"] = inspect.Signature(parameters)
        run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run_command

    return decorate


def load_scenario_config[Model: "ScenarioConfig"](
    model: type[Model],
    settings_path: Path | None,
    default_store: str,
    store: str | None,
    racks: int | None,
    area: float | None,
    **table_overrides: dict[str, Any],
) -> Model:
    """Load the file at `settings_path`, if any, and override its values with the command line's.

    Of the file's `COMMAND_TABLES`, only those named in `table_overrides` are read.
    """
    from roundsman.inventory.sim.config import PAPER_STORES, PROCEDURAL_STORES
    from roundsman.storage.config_loader import load_config

    store_name = resolve_file_argument(store, PAPER_STORES + PROCEDURAL_STORES)
    overrides = {"store": {"name": store_name, "racks": racks, "area": area}, **table_overrides}
    ignored_tables = COMMAND_TABLES.difference(table_overrides)
    config = load_config(model, {"store": {"name": default_store}}, settings_path, overrides, ignored_tables)
    if racks is not None and not config.is_paper_store:
        raise InputError(f"--racks is for the paper stores, not {config.store.name}. Omit it.")
    if area is not None and config.store.name not in PROCEDURAL_STORES:
        raise InputError(f"--area is for retail, warehouse and office, not {config.store.name}. Omit it.")
    return config


def resolve_file_argument(argument: str | None, built_in_names: Container[str]) -> str | None:
    """Return `argument` as an absolute path if it names a file, and unchanged otherwise.

    Saved settings then work from any working directory. `built_in_names` take precedence over files.
    """
    if argument and argument not in built_in_names and Path(argument).is_file():
        return str(Path(argument).absolute())
    return argument
