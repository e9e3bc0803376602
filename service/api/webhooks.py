"""One route for each source that sends to us."""

from fastapi import APIRouter, Request
from starlette.concurrency import run_in_threadpool

from alertscore.service.api.common import Json, takes
from alertscore.service.sources.intake import Delivery
from alertscore.service.sources.registry import RECEIVERS, Receiver
from alertscore.service.state import Service

router = APIRouter(tags=["sources"])


def _add(source: str, receiver: Receiver) -> None:
    def take(service: Service, delivery: Delivery) -> int:
        taken = receiver.receive(delivery).store(service.db, source, service.config)
        service.health.took(source, taken, delivery.now)
        return taken

    @router.post(
        receiver.path, name=source, summary=receiver.summary, openapi_extra=takes(receiver.body)
    )
    async def receive(request: Request) -> Json:
        service: Service = request.app.state.service
        query = request.query_params.multi_items()
        delivery = Delivery(
            source, await request.body(), service.config, service.clock(), request.headers, query
        )
        return Json({"taken": await run_in_threadpool(take, service, delivery)})


for _item in RECEIVERS.items():
    _add(*_item)
