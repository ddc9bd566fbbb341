"""Serves one run's metrics to Prometheus."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, start_http_server

from boxseek.common.errors import ServiceError
from boxseek.common.metrics import METRICS, PREFIX
from boxseek.config.schema import ClusterSettings

USUAL_PORT = 9464


class Exporter:
    """Fed by the driver from what the roles report, so there is one target to scrape."""

    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        self._metrics: dict[str, Any] = {
            name: (Counter if kind == "counter" else Gauge)(
                name, text, labels, namespace=PREFIX, registry=self._registry
            )
            for name, (kind, text, labels) in METRICS.items()
        }
        self._totals: dict[tuple[object, ...], float] = {}

    def __call__(self, name: str, *labels: object) -> Any:
        """The counter or gauge itself: `exporter("steps", actor).inc(8192)`."""
        return self._metrics[name].labels(*labels) if labels else self._metrics[name]

    def update(self, name: str, value: float, *labels: object) -> None:
        """Set a gauge, or follow a running total, which falls back when a learner is restored."""
        if METRICS[name].kind == "gauge":
            self(name, *labels).set(value)
        else:
            self(name, *labels).inc(max(value - self._totals.get((name, *labels), 0), 0))
            self._totals[name, *labels] = value

    def resume_total(self, name: str, value: float, *labels: object) -> None:
        """Work from before a resume must not show as a burst of speed."""
        self._totals[name, *labels] = value

    @contextmanager
    def served(self, settings: ClusterSettings) -> Iterator[str]:
        """Yields the URL."""
        server = self._listen(settings.metrics_host, settings.metrics_port)
        try:
            yield f"http://{settings.metrics_host}:{server.server_port}/metrics"
        finally:
            server.shutdown()
            server.server_close()

    def _listen(self, host: str, port: int | None) -> Any:
        if port is None:
            with suppress(ServiceError):
                return self._listen(host, USUAL_PORT)
        try:
            return start_http_server(port or 0, host, self._registry)[0]
        except OSError as error:
            raise ServiceError(
                f"Metrics can't be served on {host}:{port} ({error.strerror}). Change "
                "cluster.metrics_host or cluster.metrics_port."
            ) from error
