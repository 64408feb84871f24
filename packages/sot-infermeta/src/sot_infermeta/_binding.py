"""Calls a plain annotated function with the arguments that a context holds."""

from collections.abc import Callable
from typing import Any

from ._attributes import type_name
from ._context import Context
from ._errors import SchemaError
from ._schema import Parameter, Schema


class BoundFunction:
    """What a rule and a kernel have in common: a function, and the schema that feeds it."""

    __slots__ = ("_slot_counts", "function", "name", "schema")

    def __init__(self, function: Callable[..., None], name: str | None = None) -> None:
        self.function = function
        self.schema = schema = Schema(function, name)
        self.name = schema.name
        self._slot_counts = len(schema.inputs), len(schema.attributes), len(schema.outputs)

    def _call(self, context: Context[Any], arguments: dict[str, Any]) -> None:
        if context.slot_counts != self._slot_counts:
            raise SchemaError(
                f"{self.name} takes {self._slot_counts} (input, attribute, output) slots, "
                f"but the context has {context.slot_counts}"
            )
        schema = self.schema
        for slot, parameter in enumerate(schema.inputs):
            arguments[parameter.name] = self._read_input(context, slot, parameter)
        for slot, parameter in enumerate(schema.attributes):
            try:
                arguments[parameter.name] = context.attr_at(slot, parameter.type)
            except SchemaError as error:
                raise SchemaError(f"{self.name}: {parameter.name!r}, {error}") from None
        for slot, parameter in enumerate(schema.outputs):
            arguments[parameter.name] = self._read_output(context, slot, parameter)

        self.function(**arguments)

        for slot, parameter in enumerate(schema.outputs):
            for out in context.mutable_output_between(*context.output_range_at(slot)):
                if out is None:
                    continue
                if not out.is_set:
                    raise SchemaError(f"{self.name} did not set its output {parameter.name!r}")
                if not isinstance(out.get(), parameter.classes):
                    raise self._wrong_class(parameter, out.get())

    def _read_input(self, context: Context[Any], slot: int, parameter: Parameter) -> object:
        start, end = context.input_range_at(slot)
        if parameter.optional and context.optional_inputs_between(start, end) is None:
            return None
        values = context.inputs_between(start, end)
        for value in values:
            if not isinstance(value, parameter.classes):
                raise self._wrong_class(parameter, value)
        return values if parameter.is_list else self._only(values, parameter)

    def _read_output(self, context: Context[Any], slot: int, parameter: Parameter) -> object:
        outs = context.mutable_output_between(*context.output_range_at(slot))
        if outs == [None]:
            if not parameter.optional:
                raise SchemaError(f"{self.name}: output {parameter.name!r} is missing")
            return None
        return outs if parameter.is_list else self._only(outs, parameter)

    def _only(self, items: list[Any], parameter: Parameter) -> object:
        if len(items) != 1:
            raise SchemaError(f"{self._label(parameter)} is not a list, got {len(items)} items")
        return items[0]

    def _wrong_class(self, parameter: Parameter, value: object) -> SchemaError:
        expected = " or ".join(cls.__name__ for cls in parameter.classes)
        return SchemaError(f"{self._label(parameter)}: expected {expected}, got {type_name(value)}")

    def _label(self, parameter: Parameter) -> str:
        return f"{self.name}: {parameter.role.name.lower()} {parameter.name!r}"

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.schema}>"
