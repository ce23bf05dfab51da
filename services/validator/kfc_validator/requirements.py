"""What the validator needs from the machine. A project brings its own tools, so this is what kernel jobs need."""

from kfc_validator.kernel.build.needs import REQUIREMENTS

__all__ = ["REQUIREMENTS"]
