"""Giving a scorer the routes that a flag or the config names."""

from dataclasses import dataclass, replace

from alertscore.core.rules.routing import Routing
from alertscore.service.config import Alertmanager, file_or_url
from alertscore.service.formats.fields import checked
from alertscore.service.scores.scorer import Scorer


@dataclass(frozen=True, slots=True)
class RouteOptions:
    is_fresh: bool = False  # ask the configured Alertmanager, even if the store knows its routes
    old: str | None = None  # a file or an address with the routes to compare with


def with_routes(scorer: Scorer, options: RouteOptions | None) -> tuple[Scorer, Routing | None]:
    """The scorer with today's routes, and the old routes if any were named."""
    config = scorer.config
    if options is None or not (options.old or config.alertmanager.file or config.alertmanager.url):
        return scorer, None
    from alertscore.service.sources.routing import read_paging  # it loads the store's modules

    paging, old_routing = scorer.inputs.paging, None
    if old := options.old:
        place = checked(lambda: Alertmanager.model_validate(file_or_url(old)), "")
        if place.url == config.alertmanager.url and not place.file:  # it has the credentials
            place = config.alertmanager.model_copy(update={"file": None})
        old_paging = read_paging(config.model_copy(update={"alertmanager": place}), paging)
        old_routing = old_paging.routing
        paging = replace(old_paging, routing=paging.routing)  # its silences hold for both
    if options.is_fresh or config.alertmanager.file or not paging.routing:
        paging = read_paging(config, paging)
    return replace(scorer, inputs=replace(scorer.inputs, paging=paging)), old_routing
