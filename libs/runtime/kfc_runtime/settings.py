"""Settings come from a flag, then the environment, then the user's settings file, then the default."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from kfc_runtime.settings_file import assignments
from kfc_schemas.errors import BadInput


class Settings(BaseModel):
    """Base of each part's settings. The field `foo_bar` is read from `KFC_FOO_BAR`."""

    model_config = ConfigDict(frozen=True, validate_default=True)

    @classmethod
    def load(cls, **flags: Any) -> Self:
        """A flag that is None was not given."""
        found = dict(assignments())
        values = {}
        for name, field in cls.model_fields.items():
            key = str(field.validation_alias or name)
            if flags.get(name) is not None:
                values[key] = flags[name]
            elif value := found.get(_variable_of(key)):
                values[key] = value
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            name = _variable_of(str(problem["loc"][0]) if problem["loc"] else "")
            raise BadInput(f"the setting {name} is not valid: {problem['msg']}") from None


def _variable_of(key: str) -> str:
    return key if key.isupper() else f"KFC_{key.upper()}"


class SharedDisk(Settings):
    shared_disk: bool = False
    """Every worker sees this machine's files at the same paths, so a job's inputs need not be sent."""
