"""Typed settings, as recipes and model folders hold them."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from taleframe.errors import TaleframeError


class Settings(BaseModel):
    """Immutable, and an unknown key is an error rather than a typing mistake that goes unseen."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Mapping[str, Any], where: str) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            key = ".".join(map(str, problem["loc"]))
            if problem["type"] == "extra_forbidden":
                known = ", ".join(cls._keys_beside(problem["loc"]))
                raise TaleframeError(f"{where}: there is no setting {key!r}. There are: {known}.") from None
            given = "" if problem["type"] == "missing" else f" (it is {problem['input']!r:.60})"
            raise TaleframeError(f"{where}: mend {key or 'the settings'}{given}. {problem['msg']}.") from None

    @classmethod
    def _keys_beside(cls, location: tuple[int | str, ...]) -> list[str]:
        table: Any = cls
        for name in location[:-1]:
            table = table.model_fields[name].annotation
        return list(table.model_fields)
