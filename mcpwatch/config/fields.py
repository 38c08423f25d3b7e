"""The types of value that keys of the configuration share."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, ValidationInfo

from mcpwatch.config import values
from mcpwatch.config.validation import ExistingFile, opens_files
from mcpwatch.model import UserError
from mcpwatch.text.files import read_secret


def _holds_secret(path: str, info: ValidationInfo) -> str:
    try:
        if opens_files(info):
            read_secret(Path(path))
    except UserError as error:
        raise ValueError(str(error)) from None
    return path


def listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Duration = Annotated[float, BeforeValidator(values.duration)]
Period = Annotated[float, BeforeValidator(values.positive_duration)]
Url = Annotated[str, AfterValidator(values.url)]
BaseUrl = Annotated[str, AfterValidator(values.base_url)]
Name = Annotated[str, AfterValidator(values.name)]
Argument = Annotated[str, AfterValidator(values.argument)]
HeaderValue = Annotated[str, AfterValidator(values.header_value)]
SecretFile = Annotated[ExistingFile, AfterValidator(_holds_secret)]
Words = Annotated[list[str], BeforeValidator(listed)]
