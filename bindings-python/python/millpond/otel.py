"""OpenTelemetry metrics for a pool: `millpond.otel.instrument(pool)`."""

from .adapters.otel import instrument

__all__ = ["instrument"]
