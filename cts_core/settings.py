"""The base of everything that a study file can say."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from cts_core.errors import InputError


class Settings(BaseModel):
    """Immutable, checked settings. A field's docstring is its help text in the dashboard."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False)

    @classmethod
    def parse(cls, values: dict[str, Any], where: str = "the study") -> Self:
        """Build from a user's values, turning every complaint into one `InputError`."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError(f"In {where}: " + " ".join(dict.fromkeys(map(_explain, error.errors())))) from None

    def as_written(self) -> dict[str, Any]:
        """What was set, as the plain values of a study file."""
        return self.model_dump(mode="json", exclude_unset=True, exclude_none=True)

    def with_(self, **changes: Any) -> Self:
        """A checked copy with some settings changed."""
        return self.parse({name: getattr(self, name) for name in self.model_fields_set} | changes)


def _explain(problem: Any) -> str:
    key = ".".join(str(part) for part in problem["loc"] if isinstance(part, str) and "[" not in part)
    match problem["type"]:
        case "extra_forbidden":
            return f"'{key}' is not a known key; correct or remove it."
        case "missing":
            return f"'{key}' is required; add it."
        case "value_error":
            return str(problem["ctx"]["error"])
    return f"'{key}' is {problem['input']!r}. {problem['msg']}."
