"""A tool's arguments: their JSON schema, and how what a model sends becomes a checked value."""

import contextlib
import json
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from mesh.protocol import limits
from mesh.protocol.errors import TransitError, invalid
from mesh.protocol.text import check_text

_LARGEST_INTEGER = 2**53


class Argument(NamedTuple):
    """One argument of a tool or of an operator's operation."""

    name: str
    type: str = "string"
    description: str = ""
    required: bool = False
    default: Any = None
    choices: tuple[str, ...] = ()
    minimum: int = 0
    maximum: int | None = None  # a larger number is lowered to this
    longest: int | None = limits.LABEL_CODE_POINTS
    parse: Callable[[str], Any] | None = None
    most: int | None = None  # a larger number is refused
    feature: str = ""  # what the hub must list in `hello_ok` for any value but the default to count
    newer_choices: tuple[str, ...] = ()  # If there are any, only these need the feature.

    def schema(self) -> dict[str, Any]:
        schema: dict[str, Any] = {"type": self.type}
        if self.type == "array":
            schema["items"] = {"type": "string"}
        if self.choices:
            schema["enum"] = list(self.choices) if self.required else [*self.choices, ""]
        if self.description:
            schema["description"] = self.description
        return schema

    def needs_feature(self, value: Any) -> bool:
        return not self.newer_choices or value in self.newer_choices

    def read(self, given: Any) -> Any:
        if given is None or (given == "" and not self.required):
            if self.required:
                raise invalid(f"The argument {self.name} is missing; add it.")
            return self.default
        if self.type == "string":
            return self._string(given)
        value = _unquote(given)
        if value is None or self._is_placeholder(value):
            return self.read(None)
        if self.type == "array":
            return self._list(value)
        if self.type == "boolean":
            if not isinstance(value, bool):
                raise self._expected("true or false")
            return value
        return self._number(value)

    def is_needlessly_new(self, given: Any) -> bool:
        """Says whether this value means the default, and yet a release that is older would refuse it."""
        if self.feature and not self.newer_choices:
            with contextlib.suppress(TransitError):
                return self.read(given) in (self.default, [])
        return self._is_placeholder(_unquote(given))

    def _is_placeholder(self, value: Any) -> bool:
        """A client in strict mode must give every argument. For no number it gives -1, or 0 where that is too low."""
        if self.required or self.type not in ("integer", "number") or isinstance(value, bool):
            return False
        return value == -1 or (value == 0 and self.minimum > 0)

    def _string(self, value: Any) -> Any:
        if not isinstance(value, str):
            raise self._expected("a string")
        if self.longest and len(value) > self.longest:
            raise self._expected(f"at most {self.longest:,} characters")
        check_text(value, f"The argument {self.name}")
        if self.choices and (value := value.strip().lower()) not in self.choices:
            raise self._expected(" or ".join(self.choices))
        return self.parse(value) if self.parse else value

    def _list(self, value: Any) -> list[Any]:
        if not isinstance(value, list | tuple) or len(value) > limits.LIST_ITEMS:
            raise self._expected(f"a list of at most {limits.LIST_ITEMS} strings")
        return list(dict.fromkeys(self._string(item) for item in value))

    def _number(self, value: Any) -> float:
        whole = self.type == "integer"
        if (
            isinstance(value, bool)
            or not isinstance(value, int | float)
            or not self.minimum <= value <= (self.most or _LARGEST_INTEGER)
            or (whole and value != math.floor(value))
        ):
            upper = f"to {self.most:,}" if self.most else "up"
            raise self._expected(f"a {'whole ' if whole else ''}number from {self.minimum} {upper}")
        value = value if self.maximum is None else min(value, self.maximum)
        return int(value) if whole else value

    def _expected(self, what: str) -> TransitError:
        return invalid(f"The argument {self.name} must be {what}; correct it and call again.")


def _unquote(value: Any) -> Any:
    """Some harnesses pass every argument as a string."""
    if not isinstance(value, str):
        return value
    text = value.strip()
    try:
        return json.loads(text if text.startswith("[") else text.lower())
    except (ValueError, RecursionError):
        return value
