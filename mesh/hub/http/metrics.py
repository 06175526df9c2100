"""`GET /metrics`. Every figure comes from the ledger, so each hub process gives the same, also after a restart."""

from collections.abc import Iterator, Mapping

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.crypto import constant_time_compare
from django.views.decorators.http import require_safe
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from mesh.hub.http.asgi import token_in
from mesh.hub.http.views import error_response
from mesh.ledger.operator import alerts, statistics
from mesh.ledger.operator.traffic import Tally, read_traffic
from mesh.models import Integration, Message
from mesh.protocol.errors import TransitError

_LATENCY_BOUNDS_MILLISECONDS = [2**power for power in (*range(11), 12, 14, 16, 18, 22, 26)]


@require_safe
def metrics(request: HttpRequest) -> HttpResponse:
    if not (wanted := settings.TRANSIT["metrics_token"]):
        return error_response(
            TransitError("not_found", "Metrics are off; set TRANSIT_METRICS_TOKEN on the hub, and restart it.")
        )
    if not constant_time_compare(token_in(request.headers.get("Authorization", "")), wanted):
        return error_response(TransitError("unauthorized", "Send the hub's TRANSIT_METRICS_TOKEN as a Bearer token."))
    registry = CollectorRegistry()
    registry.register(_Ledger())
    return HttpResponse(generate_latest(registry), content_type="text/plain; version=0.0.4; charset=utf-8")


class _Ledger(Collector):
    def collect(self) -> Iterator[Metric]:
        ever, queue, hosts = read_traffic().ever, statistics.queue(), statistics.hosts_connected()
        sends = CounterMetricFamily("transit_sends", "Messages committed to the ledger.", labels=["kind"])
        for kind in Message.Kind.values:
            sends.add_metric([kind], ever.messages[kind])
        yield sends
        states = statistics.deliveries_by_state(ever.sums["entries"])
        yield _gauges("transit_deliveries", "Deliveries in each state.", "state", states)
        yield GaugeMetricFamily("transit_queue_depth", "Deliveries not yet shown to their agent.", queue.depth)
        age = (timezone.now() - queue.oldest).total_seconds() if queue.oldest else 0
        yield GaugeMetricFamily("transit_queue_oldest_age_seconds", "How long the oldest of them has waited.", age)
        yield _latency(ever)
        yield CounterMetricFamily("transit_refusals", "Deliveries that an adapter refused.", ever.sums["refusal"])
        yield CounterMetricFamily("transit_reminders", "Reminders of unsettled deliveries.", ever.sums["reminder"])
        yield GaugeMetricFamily("transit_hosts_connected", "Hosts whose daemon is connected.", sum(hosts.values()))
        yield _gauges("transit_host_up", "1 for an enrolled host that is connected.", "host", hosts)
        yield _gauges("transit_agents", "Fleet agents with each status.", "status", statistics.agents_by_status())
        yield _gauges("transit_requests", "Requests in each state.", "state", statistics.requests_by_state())
        attention = statistics.agents_by_attention()
        yield _gauges("transit_agents_attention", "Fleet agents that are blocked or failed.", "attention", attention)
        yield _gauges("transit_posts", "Posts to chat services, by outcome.", "outcome", statistics.posts_by_outcome())
        failing = dict.fromkeys(Integration.objects.current().filter(paused=False).values_list("name", flat=True), 0)
        failing |= dict.fromkeys(alerts.failing_integrations.all_rows().values_list("name", flat=True), 1)
        yield _gauges("transit_integration_failing", "1 for an integration that is failing.", "name", failing)


def _gauges(name: str, meaning: str, label: str, values: Mapping[str, int]) -> Metric:
    gauges = GaugeMetricFamily(name, meaning, labels=[label])
    for labelled, value in values.items():
        gauges.add_metric([str(labelled)], value)
    return gauges


def _latency(ever: Tally) -> Metric:
    buckets = [(str(bound / 1000), ever.injected_within(bound)) for bound in _LATENCY_BOUNDS_MILLISECONDS]
    return HistogramMetricFamily(
        "transit_delivery_latency_seconds",
        "From the hub's commit to the adapter's acknowledgement.",
        buckets=[*buckets, ("+Inf", ever.latencies.total())],
        sum_value=ever.sums["latency_microseconds"] / 1e6,
    )
