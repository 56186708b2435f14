"""A JSON Schema of specs, with every registered component, for editors."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from gazeflow.plugin.component import Component
from gazeflow.plugin.describe import meaning, summary
from gazeflow.plugin.options import Options, plain
from gazeflow.plugin.registry import registry
from gazeflow.recipe import Recipe
from gazeflow.spec.grid import Ablation


class _Generator(GenerateJsonSchema):
    def encode_default(self, dft: Any) -> Any:
        return plain(dft)

    def model_schema(self, schema: Any) -> dict[str, Any]:
        generated = super().model_schema(schema)
        # Any key may come from an extended spec or from --set.
        generated.pop("required", None)
        for name, option in generated.get("properties", {}).items():
            if name in schema["cls"].model_fields and (text := meaning(schema["cls"], name)):
                option["description"] = text
        return generated


def spec_schema() -> dict[str, Any]:
    components = registry().of(Component)
    contracts: set[type[Component]] = {base for cls in components for base in cls.__mro__ if "kind" in base.__dict__}
    specs = {recipe.name: recipe().spec_class() for recipe in registry().of(Recipe)}
    models: list[type[Options]] = [
        *specs.values(),
        Ablation,
        *components,
        *sorted(contracts, key=lambda cls: cls.__name__),
    ]
    found, top = models_json_schema([(model, "validation") for model in models], schema_generator=_Generator)
    definitions, references = top["$defs"], {model: reference for (model, _), reference in found.items()}

    def definition(model: type[Options]) -> dict[str, Any]:
        return definitions[references[model]["$ref"].rpartition("/")[2]]

    for cls in components:
        definition(cls)["properties"] = {"type": {"const": cls.name}, **definition(cls)["properties"]}
    for contract in contracts:
        choices = [
            each
            for cls in registry().of(contract)
            for each in ({"const": cls.name, "description": summary(cls)}, references[cls])
        ]
        definition(contract).clear()
        definition(contract)["anyOf"] = choices
    for name, spec in specs.items():
        definition(spec)["properties"] |= {
            "recipe": {"const": name},
            "extends": {"type": "string", "description": "A spec to start from, relative to this file."},
            "ablate": {"anyOf": [references[Ablation], {"type": "null"}]},
        }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "gazeflow spec",
        "anyOf": [references[spec] for spec in specs.values()],
        "$defs": definitions,
    }
