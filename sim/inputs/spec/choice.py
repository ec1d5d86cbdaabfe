"""A key that names a built-in rule or a plug-in, alone or with options."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from pydantic import GetPydanticSchema, WithJsonSchema
from pydantic_core import core_schema

from sim.errors import BadKey, quoted
from sim.inputs.spec.fields import bare_word


class Choice(NamedTuple):
    kind: str
    options: dict[str, Any]

    def written(self) -> Any:
        return {"kind": self.kind, **self.options} if self.options else self.kind


def built_in_spelling(word: object, built_in: Sequence[str]) -> str:
    """Return `word` as the built-in name that it spells, or unchanged, since it may name a
    plug-in.
    """
    if not isinstance(word, str):
        raise ValueError(f"expected a name such as {built_in[0]}, found {quoted(word)}")
    return {bare_word(name): name for name in built_in}.get(bare_word(word), word.strip())


def name_schema(built_in: Sequence[str]) -> dict[str, Any]:
    return {"anyOf": [{"enum": list(built_in)}, {"type": "string", "$comment": "a plug-in's name"}]}


def one_of(built_in: Sequence[str]) -> GetPydanticSchema:
    """Reads a `Choice` from a name or from a mapping of `kind` and options, and writes it back the
    same way.
    """

    def read(value: Any) -> Choice:
        if isinstance(value, Choice):
            return value
        options = dict(value) if isinstance(value, dict) else {"kind": value}
        if "kind" not in options:
            raise BadKey("kind", f"this key is required; choose from: {', '.join(built_in)}")
        return Choice(built_in_spelling(options.pop("kind"), built_in), options)

    write = core_schema.plain_serializer_function_ser_schema(Choice.written)
    return GetPydanticSchema(
        lambda *_: core_schema.no_info_plain_validator_function(read, serialization=write)
    )


def choice_schema(built_in: Sequence[str]) -> WithJsonSchema:
    name = name_schema(built_in)
    return WithJsonSchema({"anyOf": [*name["anyOf"], {"type": "object", "required": ["kind"]}]})
