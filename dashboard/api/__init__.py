"""The HTTP API."""

from ninja import Schema

# Ninja wraps each status of each route in a Schema, which only the OpenAPI document needs. Building them slows a start.
Schema.model_config["defer_build"] = True
