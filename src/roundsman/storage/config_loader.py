"""Loading, merging and validating TOML settings files and stored JSON files."""

import json
import re
import reprlib
import tomllib
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, get_args

import tomli_w
from pydantic import BaseModel, ConfigDict, ValidationError

from roundsman.errors import InputError

FORMAT_VERSION = 1
MAX_TEXT_BYTES = 1_000_000
MAX_JSON_BYTES = 100_000_000
# Text that is copied from a web page has no-break spaces. The group skips strings and comments.
UNQUOTED_NO_BREAK_SPACE = re.compile(r"""("(?:[^"\\\n]|\\.)*+"?|'[^'\n]*+'?|#.*)|\xa0""")


class ConfigModel(BaseModel):
    """Base class of settings tables: immutable, with no unknown keys and only finite numbers."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def load_config[Model: BaseModel](
    model: type[Model],
    defaults: dict[str, Any],
    path: Path | None,
    overrides: dict[str, Any],
    ignored_tables: Collection[str] = (),
) -> Model:
    """Merge `defaults`, the file at `path` and the command line's `overrides`, in that order, and validate.

    The file's `ignored_tables` are skipped.
    """
    values = merge_config({}, defaults)
    if path:
        file_values = read_config_file(path)
        for table_name in ignored_tables:
            file_values.pop(table_name, None)
        values = merge_config(values, file_values)
        validate_model(model, values, str(path))  # attributes the file's errors to the file
    return validate_model(model, merge_config(values, overrides), "the command line")


def merge_config(values: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """Return `values` updated recursively with `overrides`. An override of None is ignored."""
    merged = dict(values)
    for key, override in overrides.items():
        if isinstance(override, dict):
            table = merged.get(key, {})
            if isinstance(table, dict):  # any other value is kept, for validation to reject
                merged[key] = merge_config(table, override)
        elif override is not None:
            merged[key] = override
    return merged


def serialize_config(config: BaseModel) -> str:
    """Return `config` as the text of a TOML settings file."""
    return tomli_w.dumps({"format": FORMAT_VERSION} | config.model_dump(mode="json", exclude_none=True))


def read_text_file(path: Path, description: str, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """Return the contents of a UTF-8 file. `description` names the expected file in error messages."""
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(f"{path}: larger than {max_bytes:,} bytes. Expected {description}.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Expected {description}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text. Expected {description}, saved as UTF-8.") from None


def read_config_file(path: Path) -> dict[str, Any]:
    """Return the unvalidated values of a TOML settings file, with lowercase keys and without `format`."""
    text = UNQUOTED_NO_BREAK_SPACE.sub(
        lambda match: match[1] or " ", read_text_file(path, "a TOML settings file")
    )
    try:
        values = _lowercase_keys(tomllib.loads(text), path)
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path}: not valid TOML: {error}. Write `key = value`, with decimal points and quoted text."
        ) from None
    check_format_version(values.pop("format", FORMAT_VERSION), path)
    return values


def _lowercase_keys(table: dict[str, Any], path: Path) -> dict[str, Any]:
    lowercased: dict[str, Any] = {}
    for key, value in table.items():
        if key.lower() in lowercased:
            raise InputError(f"{path}: {key} is given twice, in different case. Keep one.")
        if isinstance(value, dict):
            value = _lowercase_keys(value, path)
        elif isinstance(value, list):
            value = [_lowercase_keys(item, path) if isinstance(item, dict) else item for item in value]
        lowercased[key.lower()] = value
    return lowercased


def read_json_model[Model: BaseModel](model: type[Model], path: Path) -> Model:
    """Read a JSON file that Roundsman wrote, check its format version, and validate it as `model`."""
    description = "a file that Roundsman wrote"
    text = read_text_file(path, description, MAX_JSON_BYTES)
    try:
        values = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {error}. Expected {description}.") from None
    check_format_version(values.get("format") if isinstance(values, dict) else None, path)
    return validate_model(model, values, str(path))


def check_format_version(version: object, path: Path) -> None:
    """Raise `InputError` unless `version`, the `format` value of the file at `path`, is `FORMAT_VERSION`."""
    if version == FORMAT_VERSION:
        return
    is_newer = isinstance(version, int) and version > FORMAT_VERSION
    hint = "Upgrade Roundsman." if is_newer else "Check that it is the right file."
    raise InputError(f"{path}: format = {version!r}, but this release reads {FORMAT_VERSION}. {hint}")


def validate_model[Model: BaseModel](model: type[Model], values: dict[str, Any], source: str) -> Model:
    """Return `values` as a `model`, or raise an `InputError` that names `source`, the key and the value."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise InputError(f"{source}: {_describe_first_error(model, error)}") from None


def _describe_first_error(model: type[BaseModel], error: ValidationError) -> str:
    details = error.errors()[0]
    key = ".".join(map(str, details["loc"]))
    reason = details["msg"].removeprefix("Value error, ")
    if not key:
        return f"{reason}."
    if details["type"] == "missing":
        return f"{key} is missing. Add it."
    if details["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        valid_keys = _get_table_keys(model, details["loc"][:-1])
        return f"{key} is not a setting. Use one of {', '.join(valid_keys)}."
    return f"{key} = {reprlib.repr(details['input'])} is invalid. {reason[:1].upper()}{reason[1:]}."


def _get_table_keys(model: type[BaseModel], location: Sequence[str | int]) -> list[str]:
    """Return the keys of the nested table at `location`, a sequence of field names and list indices."""
    table_type: Any = model
    for part in location:
        if isinstance(part, int):
            table_type = get_args(table_type)[0]
        else:
            table_type = table_type.__pydantic_fields__[part].annotation
    return list(table_type.__pydantic_fields__)
