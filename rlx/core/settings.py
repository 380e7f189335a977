"""Config dataclasses and the ranges of their fields. The app checks both before any work starts."""

from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(kw_only_default=True, frozen_default=True, field_specifiers=(field,))
def settings(cls: type[T]) -> type[T]:
    """Make a subclass of `Settings` a frozen, keyword-only dataclass."""
    return dataclass(frozen=True, kw_only=True)(cls)


@settings
class Settings:
    """The base of every config. A trailing underscore is dropped from a key: `return_` is `return`."""

    __pydantic_config__: ClassVar[dict[str, Any]] = {
        "extra": "forbid",
        "allow_inf_nan": False,
        "validate_default": True,
        "coerce_numbers_to_str": True,
        "alias_generator": lambda name: name.removesuffix("_"),
    }


def _refuse_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("Input should be a number")
    return value


@dataclass(frozen=True)
class Range:
    """Bounds for a number, as in `Annotated[int, Range(ge=1, le=8)]`."""

    ge: float | None = None
    gt: float | None = None
    le: float | None = None
    lt: float | None = None

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> dict[str, Any]:
        # Spelled as a plain dict so that plugins and the engine need no pydantic.
        bounds = {name: value for name, value in vars(self).items() if value is not None}
        return {
            "type": "function-before",
            "function": {"type": "no-info", "function": _refuse_bool},
            "schema": handler(source) | bounds,
        }


Count = Annotated[int, Range(ge=1, le=10**12)]
Whole = Annotated[int, Range(ge=0, le=10**12)]
Positive = Annotated[float, Range(gt=0)]
NonNegative = Annotated[float, Range(ge=0)]
Fraction = Annotated[float, Range(ge=0, le=1)]
